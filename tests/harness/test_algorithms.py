import csv
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from gymnasium import spaces

from rlgym_sb3.__main__ import main
from rlgym_sb3.errors import UsageError
from rlgym_sb3.harness.algorithms import ALGORITHMS, check_normalize
from rlgym_sb3.harness.settings import PPOSettings
from rlgym_sb3.train import train
from tests.toys import walk_env


def seeing(observation, space=None):
    return partial(walk_env, observe=lambda agent, state: observation, observation_space=space)


dicts = seeing({"place": [0.0]})
images = seeing(np.zeros((36, 40, 3), np.uint8))
small_images = seeing(np.zeros((8, 40, 3), np.uint8))
small_images_in_dicts = seeing({"map": np.zeros((3, 8, 8), np.uint8)})
zones_from_1 = seeing(1, spaces.Discrete(3, start=1))
unbounded = partial(walk_env, action_space=spaces.Box(0, np.inf, (2,)))
actions_from_1 = partial(walk_env, action_space=spaces.Discrete(3, start=1))
solo = partial(walk_env, ["solo"])


@pytest.mark.parametrize(
    ("factory", "setting", "message"),
    [
        ("dicts", "policy: MlpPolicy", "policy: MlpPolicy does not suit"),
        ("dicts", "policy: CnnPolicy", "policy: CnnPolicy does not suit"),
        ("walk_env", "policy: MultiInputPolicy", "policy: MultiInputPolicy does not suit"),
        ("walk_env", "policy: CnnPolicy", "needs uint8 images"),
        ("images", "policy: CnnPolicy, normalize: true", "no norm_obs"),
        ("small_images", "policy: CnnPolicy", "at least 36 pixels"),
        ("small_images_in_dicts", "", "at least 36 pixels"),
        ("unbounded", "", "needs bounded actions"),
        ("actions_from_1", "", "start at 0"),
        ("zones_from_1", "", "start at 0"),
        ("solo", "n_steps: 1", "must be greater than 1"),
        ("walk_env", "n_steps: 1e13", "Lower n_steps"),
        ("walk_env", "policy_kwargs: {net_arch: [1e7, 1e7]}", "Lower net_arch"),
        ("walk_env", f"policy_kwargs: {{net_arch: [{10**200}, {10**200}]}}", "Lower net_arch"),
        ("walk_env", "n_steps: 1e6, batch_size: 1e6, policy_kwargs: {net_arch: [1e7]}", "Lower batch_size"),
    ],
    ids=lambda value: value[:30],
)
def test_settings_that_cannot_work_exit_with_status_2(tmp_path, capsys, factory, setting, message):
    (tmp_path / "ppo.yml").write_text(f"default: {{n_timesteps: 1, n_envs: 1, {setting}}}")
    with pytest.raises(SystemExit) as raised:
        main(["train", "--env", f"{__name__}:{factory}", "-f", str(tmp_path), "-conf", str(tmp_path / "ppo.yml")])
    assert raised.value.code == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "ppo").exists()


@pytest.mark.parametrize(("factory", "policy"), [(images, "CnnPolicy"), (small_images, None), (dicts, None)])
def test_a_policy_that_suits_is_built(make, factory, policy):
    settings = PPOSettings(n_timesteps=4, n_steps=2, batch_size=4, n_epochs=1, policy=policy)
    model = ALGORITHMS["ppo"].build(make(factory, 1, n_workers=0), settings, seed=0)
    assert model.learn(4).num_timesteps == 4


@pytest.mark.parametrize("space", [spaces.Discrete(3), spaces.Dict(a=spaces.Box(0, 1), b=spaces.MultiBinary(2))])
def test_only_boxes_can_be_normalised(space):
    both = PPOSettings(n_timesteps=1, normalize=True)
    check_normalize(both, spaces.Dict(a=spaces.Box(0, 1)))
    check_normalize(PPOSettings(n_timesteps=1, normalize={"norm_obs": False}), space)
    with pytest.raises(UsageError, match="norm_obs needs Box observations"):
        check_normalize(both, space)


def train_with_schedules(folder, n_timesteps):
    settings = "n_timesteps: 1, n_envs: 1, n_steps: 8, batch_size: 16, learning_rate: lin_0.01, clip_range: lin_0.2"
    (folder / "ppo.yml").write_text(f"default: {{{settings}}}")
    return train(env="tests.toys:walk_env", n_timesteps=n_timesteps, log_folder=folder, conf_file=folder / "ppo.yml")


@pytest.mark.parametrize(("n_timesteps", "left"), [(3, [1]), (16, [1]), (40, [1, 0.6, 0.2]), (32, [1, 0.5])])
def test_a_schedule_follows_the_progress_at_each_rollouts_start(tmp_path, n_timesteps, left):
    with (train_with_schedules(tmp_path, n_timesteps) / "progress.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["train/learning_rate"]]
    assert [float(row["train/learning_rate"]) / 0.01 for row in rows] == pytest.approx(left)
    assert [float(row["train/clip_range"]) / 0.2 for row in rows] == pytest.approx(left)


def test_a_model_with_a_schedule_loads_without_this_package(tmp_path):
    [file] = train_with_schedules(tmp_path, 32).glob("*.zip")
    script = (
        "import sys; sys.modules['rlgym_sb3'] = None; from stable_baselines3 import PPO; "
        "print(round(PPO.load(sys.argv[1]).lr_schedule(0), 6))"
    )
    result = subprocess.run([sys.executable, "-c", script, file], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("0.005\n", "")
