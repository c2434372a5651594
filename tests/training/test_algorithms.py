import csv
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces

from rlgym_sb3.__main__ import main
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.train import train
from rlgym_sb3.training.config.settings import Normalize
from rlgym_sb3.training.env_building import check_normalize
from tests.toys import walk_env
from tests.training.runs import OFF_POLICY, SPY, column, start, write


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
        ("walk_env", "n_steps: 1e13", "Lower rollout_steps, or n_steps"),
        ("walk_env", "n_rollouts: 1e12", "Lower n_rollouts"),
        ("walk_env", "policy_kwargs: {net_arch: [1e7, 1e7]}", "Lower net_arch"),
        ("walk_env", f"policy_kwargs: {{net_arch: [{10**200}, {10**200}]}}", "Lower net_arch"),
        ("walk_env", "n_steps: 1e6, batch_size: 1e6, policy_kwargs: {net_arch: [1e7]}", "Lower batch_size"),
    ],
    ids=lambda value: value[:30],
)
def test_settings_that_cannot_work_exit_with_status_2(tmp_path, capsys, factory, setting, message):
    (tmp_path / "ppo.yml").write_text(f"default: {{n_timesteps: 1, n_envs: 1, n_workers: 0, {setting}}}")
    with pytest.raises(SystemExit) as raised:
        main(["train", "--env", f"{__name__}:{factory}", "-f", str(tmp_path), "-conf", str(tmp_path / "ppo.yml")])
    assert raised.value.code == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "ppo").exists()


@pytest.mark.parametrize(
    ("algo", "env", "setting", "message"),
    [
        ("sac", "Soccar1v1-v0", "", "--env-kwargs action:continuous"),
        ("dqn", "Soccar1v1-v0", "env_kwargs: {action: multi_discrete}", "DQN needs Discrete actions"),
        ("dqn", "Soccar1v1-v0", "train_freq: [1, episode]", "needs one row"),
        ("dqn", "Soccar1v1-v0", "buffer_size: 1e12", "Lower buffer_size"),
        ("dqn", "Soccar1v1-v0", "n_timesteps: endless", "give an endless run exploration_steps"),
        ("ppo_mask", "examples.quickstart_env:build_env", "", "lookup_masks"),
    ],
)
def test_an_algorithm_that_does_not_suit_says_what_would(tmp_path, refusal, algo, env, setting, message):
    conf_file = write(tmp_path, setting, base="n_timesteps: 1, n_envs: 1, n_workers: 0")
    assert message in refusal("--algo", algo, "--env", env, "-conf", conf_file, "-f", tmp_path / "logs")


@pytest.mark.parametrize(
    ("factory", "policy"), [("images", "Cnn"), ("small_images", "CriticPolicy"), ("dicts", "Multi")]
)
def test_a_policy_that_suits_is_chosen(tmp_path, spy, factory, policy):
    models = spy()
    start(tmp_path, f"callback: '{SPY}', n_timesteps: 1", env=f"{__name__}:{factory}")
    assert policy in type(models[0][0].policy).__name__


@pytest.mark.parametrize("space", [spaces.Discrete(3), spaces.Dict(a=spaces.Box(0, 1), b=spaces.MultiBinary(2))])
def test_only_boxes_can_be_normalised(space):
    check_normalize(Normalize(), spaces.Dict(a=spaces.Box(0, 1)))
    check_normalize(Normalize(norm_obs=False), space)
    with pytest.raises(UsageError, match="norm_obs needs Box observations"):
        check_normalize(Normalize(), space)


@pytest.mark.parametrize("n_envs", [1, 8])
@pytest.mark.parametrize(("setting", "updates"), [("update_ratio: 0.1", 32), ("train_freq: 4", 80)])
def test_the_update_ratio_does_not_depend_on_the_rows(tmp_path, spy, n_envs, setting, updates):
    models = spy()
    base = OFF_POLICY.replace("update_ratio: 0.125, ", "")
    start(
        tmp_path,
        f"callback: '{SPY}', n_timesteps: 320, learning_starts: 0",
        setting,
        base=base,
        algo="dqn",
        n_envs=n_envs,
    )
    assert models[0][0]._n_updates == pytest.approx(updates, abs=1)


def train_with_schedules(folder, n_timesteps):
    settings = "n_timesteps: 1, n_envs: 1, n_steps: 8, batch_size: 16, learning_rate: lin_0.01, clip_range: lin_0.2"
    (folder / "ppo.yml").write_text(f"default: {{{settings}, n_workers: 0}}")
    return train(env="tests.toys:walk_env", n_timesteps=n_timesteps, log_folder=folder, conf_file=folder / "ppo.yml")


@pytest.mark.parametrize(("n_timesteps", "left"), [(3, [1]), (16, [1]), (40, [1, 0.6, 0.2]), (32, [1, 0.5])])
def test_a_schedule_follows_the_progress_at_each_rollouts_start(tmp_path, n_timesteps, left):
    with (train_with_schedules(tmp_path, n_timesteps) / "progress.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["train/learning_rate"]]
    assert [float(row["train/learning_rate"]) / 0.01 for row in rows] == pytest.approx(left)
    assert [float(row["train/clip_range"]) / 0.2 for row in rows] == pytest.approx(left)


def test_a_model_with_a_schedule_loads_without_this_package(tmp_path):
    file = train_with_schedules(tmp_path, 32) / "tests.toys-walk_env.zip"
    script = (
        "import sys; sys.modules['rlgym_sb3'] = None; from stable_baselines3 import PPO; "
        "print(round(PPO.load(sys.argv[1]).lr_schedule(0), 6))"
    )
    result = subprocess.run([sys.executable, "-c", script, file], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("0.005\n", "")


@pytest.mark.parametrize("algo", ["ppo", "ppo_mask"])
def test_the_fast_ppo_trains_with_its_own_settings_and_schedules(tmp_path, spy, algo):
    models = spy(lambda model: (model.critic_learning_rate, model.critic_max_grad_norm))
    schedules = "critic_learning_rate: lin_0.01, critic_max_grad_norm: {0: 1, 128: 3}"
    run = start(tmp_path, schedules, f"n_rollouts: 2, micro_batch_size: 8, callback: {SPY}", algo=algo)
    [(model, seen)] = models
    assert (type(model).__module__, model.n_rollouts, model.micro_batch_size) == (
        "rlgym_sb3.algorithms.ppo.algorithm",
        2,
        8,
    )
    assert seen == [(0.01, 1), (0.005, 2)]
    assert column(run, "train/critic_learning_rate") == [0.01, 0.005]


def test_num_threads_holds_for_the_training_only(tmp_path, spy):
    models, before = spy(lambda model: torch.get_num_threads()), torch.get_num_threads()
    start(tmp_path, f"callback: '{SPY}'", f"num_threads: {before + 1}")
    assert (models[0][1], torch.get_num_threads()) == ([before + 1] * 2, before)
