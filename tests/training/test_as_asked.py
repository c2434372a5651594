"""A run trains on the user's latest word."""

import shutil
import sys

import pytest
import torch
import yaml
from stable_baselines3.common.policies import ActorCriticPolicy

from rlgym_sb3.train import train
from rlgym_sb3.training.runs.new_run import plan_new_run
from tests.training.runs import OFF_POLICY, SPY, column, events, latest, start, write

pytestmark = pytest.mark.usefixtures("short_probe")

WATCHED = f"callback: '{SPY}'"
QUICK = {"n_timesteps": 64, "n_envs": 2, "n_workers": 0, "rollout_steps": 64, "policy_kwargs.net_arch": [8]}
FACTORY = """
from rlgym.rocket_league.reward_functions import CombinedReward, GoalReward, TouchReward
from rlgym.rocket_league.sim import RocketSimEngine
from rlgym_sb3 import Task, drop_ins

def build():
    env = Task().to_rlgym(RocketSimEngine(rlbot_delay=True))
    env.reward_fn = CombinedReward((GoalReward(), 10), (TouchReward(), 0.25))
    return env
"""


def weights_of(model):
    return model.env.unwrapped.reward_weights()


def planned(env, algo="ppo", start_from=None, **flags):
    return plan_new_run(algo, str(env), None, flags, 0, start_from, None)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """`project(old, new)` edits its env."""

    def edit(old="", new="", folder=tmp_path / "one"):
        (folder / "my_env.py").write_text((folder / "my_env.py").read_text().replace(old, new))
        sys.modules.pop("my_env", None)

    (tmp_path / "one").mkdir()
    (tmp_path / "one/my_env.py").write_text(FACTORY)
    monkeypatch.chdir(tmp_path / "one")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield edit
    sys.modules.pop("my_env", None)


def test_rewards_in_a_printed_file_win_over_the_shipped_weights_in_it(tmp_path, spy, capsys):
    train(print_config=True, hyperparams=QUICK)
    [(key, entry)] = yaml.safe_load(capsys.readouterr().out).items()
    entry["env_kwargs"] = {"rewards": {"goal": 10, "touch": 5, "speed_to_ball": 0.1}}
    entry["reward_weights"]["goal"] = 7
    (tmp_path / "mine.yml").write_text(yaml.safe_dump({key: entry}))
    models = spy(weights_of)
    run = train(conf_file=tmp_path / "mine.yml", log_folder=tmp_path, callback=SPY)
    assert models[0][1] == [pytest.approx({"goal": 7, "touch": 5, "speed_to_ball": 0.1})]
    assert latest(run).state.settings["reward_weights"].keys() == {"goal", "speed_to_ball"}


def test_a_task_inherits_hyperparameters_through_its_bases_and_keeps_its_own_settings(tmp_path):
    (tmp_path / "lower").mkdir()
    (tmp_path / "lower/first.yml").write_text("base: Soccar1v1-v0\ntick_skip: 4")
    (tmp_path / "second.yml").write_text("base: lower/first.yml\naction: multi_discrete")
    (tmp_path / "third.yml").write_text("base: second.yml\nrewards: {touch: 5}")
    shipped = planned("Soccar1v1-v0").settings
    assert shipped.reward_weights
    assert planned(tmp_path / "second.yml").settings == shipped
    assert planned(tmp_path / "third.yml").settings == shipped.model_copy(update={"reward_weights": {}})
    actions = [planned(tmp_path / name, "sac").source.action.label() for name in ("lower/first.yml", "second.yml")]
    assert actions == ["continuous", "multi_discrete"]
    run = train(env=tmp_path / "third.yml", log_folder=tmp_path, hyperparams=QUICK)
    assert events(train(resume=run, n_timesteps=128)) == ["Changed: n_timesteps: 64 -> 128"]


def test_an_edit_to_a_factory_wins_over_an_older_override_and_is_shown(tmp_path, project, spy):
    models = spy(weights_of)
    run = start(tmp_path, WATCHED, env="my_env.py:build", hyperparams={"reward_weights": {"TouchReward": 2}})
    project("GoalReward(), 10", "GoalReward(), 20")
    train(resume=run, n_timesteps=192)
    project("0.25", "0.75")
    project("RocketSimEngine(rlbot_delay=True)", "drop_ins.RocketSimEngine(rlbot_delay=False)")
    train(resume=run, n_timesteps=256)
    train(resume=run, n_timesteps=320, hyperparams={"reward_weights.TouchReward": 3, "reward_weights.GoalReward": 4})
    project(", (TouchReward(), 0.75)")
    train(resume=run, n_timesteps=384)
    train(resume=run, n_timesteps=448, hyperparams={"reward_weights.GoalReward": None})
    assert [tuple(seen[0].values()) for _, seen in models] == [(10, 2), (20, 2), (20, 0.75), (4, 3), (4,), (20,)]
    assert "env.reward_weights.GoalReward: 10.0 -> 20.0" in events(run)[0]
    for change in (
        "the code in my_env.py",
        "reward_weights.TouchReward: 2.0 -> None",
        "-> rlgym_sb3.drop_ins.RocketSimEngine",
        "rlbot_delay: True -> False",
    ):
        assert change in events(run)[1]


def test_an_edit_to_a_task_wins_over_older_env_kwargs_and_a_mistake_in_it_is_refused(tmp_path, refusal):
    (file := tmp_path / "mine.yml").write_text("tick_skip: 8")
    run = start(tmp_path, env=file, env_kwargs={"tick_skip": 4, "hitbox": "plank"})
    file.write_text("tick_skip: 6")
    task = latest(train(resume=run, n_timesteps=192)).state.task
    assert (task["tick_skip"], task["hitbox"]) == (6, ["plank"])
    file.write_text("tick_skp: 2")
    assert "Did you mean 'tick_skip'" in refusal("--resume", run, "-n", 256)


def test_a_weight_that_is_edited_in_the_task_and_in_the_settings_is_refused(tmp_path, refusal):
    run = start(tmp_path, "reward_weights: {touch: 1}, env_kwargs: {rewards: {touch: 2}}")
    write(tmp_path, "reward_weights: {touch: 5}, env_kwargs: {rewards: {touch: 3}}")
    assert "touch has been edited both in the env and in reward_weights" in refusal("--resume", run, "-n", 256)


def test_a_stage_can_give_a_term_back_to_the_env(tmp_path, spy):
    models = spy(lambda model: weights_of(model)["goal"])
    start(
        tmp_path, WATCHED, "reward_weights: {goal: 3}, stages: [{until: {steps: 64}}, {reward_weights: {goal: null}}]"
    )
    assert models[0][1] == [3, 10]


def test_a_flag_at_a_resume_wins_over_the_shipped_stages_to_come(tmp_path):
    run = train(log_folder=tmp_path, hyperparams=QUICK)
    stages = latest(train(resume=run, n_timesteps=128, batch_size=32)).state.settings["stages"]
    assert [stage["name"] for stage in stages] == ["chase", "play", "improve", "refine", "master"]
    assert not any("batch_size" in stage for stage in stages)


def test_an_extended_run_learns_and_its_shaping_stays_away(tmp_path):
    run = start(tmp_path, "learning_rate: lin_0.01, n_steps: 1, batch_size: 4, reward_weights: {touch: lin_1}")
    train(resume=run, n_timesteps=136)
    assert column(run, "train/learning_rate")[-3:] == pytest.approx([0.01 / 32, 0.005, 0.0025])
    assert column(run, "reward_weights/touch")[-2] == 1 / 32
    assert "starts again from 0.005" in events(run)[0]


def test_a_linear_schedule_that_has_run_down_starts_from_its_top_if_it_is_given_again(tmp_path):
    run = start(tmp_path, "learning_rate: lin_0.01, n_steps: 1, batch_size: 4")
    train(resume=run, n_timesteps=132, learning_rate="lin_0.01")
    assert column(run, "train/learning_rate")[-1] == 0.01


def test_a_learning_rate_that_stays_at_0_is_refused(tmp_path, refusal):
    run = start(tmp_path, "learning_rate: {0: 1e-3, 128: 0}")
    assert "learning_rate is 0 from step 128" in refusal("--resume", run, "-n", 256)


@pytest.mark.parametrize(
    ("start_from", "budget", "at", "rate"),
    [
        (None, 10**9, 550_000_000, 5.25e-4),
        ("ppo/Soccar1v1-v0", 10**7, 0, 5e-4),
        ("ppo/Soccar1v1-v0", "endless", 10**9, 5e-4),
        ("ppo/Soccar1v1-v0-50M", 250_000_000, 49_963_264, 1e-3),
    ],
)
def test_the_shipped_learning_rate_lasts_as_long_as_the_run(start_from, budget, at, rate):
    plan = planned("Soccar1v1-v0", start_from=start_from, n_timesteps=budget)
    assert plan.curriculum().values(plan.steps + at).hyperparams["learning_rate"] == pytest.approx(rate)


def test_after_another_model_the_users_schedules_begin_and_the_shipped_ones_go_on():
    plan = planned("Soccar1v1-v0", start_from="ppo/Soccar1v1-v0-50M", **{"reward_weights.touch": {0: 1, 100: 0}})
    curriculum = plan.curriculum()
    weights = curriculum.values(plan.steps + 25).reward_weights
    assert (weights["touch"], weights["speed_to_ball"], curriculum.progress.stage_name) == (0.75, 0, "refine")


def test_after_another_model_the_users_stages_begin_and_last_through_a_resume(tmp_path):
    settings = "gamma: {0: 0.5, 256: 0.9}, stages: [{name: a, until: {steps: 64}}, {name: b}]"
    parent = start(tmp_path, settings)
    run = train(resume=start(tmp_path, settings, trained_agent=parent), n_timesteps=192)
    assert column(run, "curriculum/gamma") == pytest.approx([0.5, 0.6, 0.7])
    assert column(run, "curriculum/stage") == [0, 1, 1]


def test_after_another_model_the_users_exploration_begins(tmp_path, spy):
    parent = start(tmp_path, base=OFF_POLICY, algo="dqn")
    models = spy(lambda model: model.exploration_rate)
    settings = "exploration_steps: 64, exploration_initial_eps: 0.6, exploration_final_eps: 0.2"
    start(tmp_path, WATCHED, settings, base=OFF_POLICY, algo="dqn", trained_agent=parent)
    assert [models[0][1][index] for index in (0, 8, 20)] == pytest.approx([0.6, 0.4, 0.2])


class Towers(torch.nn.Module):
    latent_dim_pi = latent_dim_vf = 4

    def __init__(self, inputs):
        super().__init__()
        self.trunk, self.left, self.right = torch.nn.Linear(inputs, 4), torch.nn.Linear(4, 4), torch.nn.Linear(4, 4)

    def forward(self, features):
        return self.forward_actor(features), self.forward_critic(features)

    def forward_actor(self, features):
        return self.left(self.trunk(features))

    def forward_critic(self, features):
        return self.right(self.trunk(features))


class TowersPolicy(ActorCriticPolicy):
    def _build_mlp_extractor(self):
        self.mlp_extractor = Towers(self.features_dim)


def test_a_warm_up_trains_the_whole_critic_whatever_its_layers_are_called(tmp_path, spy):
    models = spy(lambda model: {name: own.clone() for name, own in model.policy.state_dict().items()})
    start(tmp_path, WATCHED, f"policy: '{__name__}:TowersPolicy'", warm_up_critic=64)
    before, after = models[0][1]
    changed = {name.rpartition(".")[0] for name in before if not before[name].equal(after[name])}
    assert changed == {"mlp_extractor.right", "value_net"}


class TestACopiedRun:
    @pytest.fixture
    def copy(self, tmp_path, project):
        train(env="my_env.py:build", conf_file=write(tmp_path / "one").name)
        shutil.copytree(tmp_path / "one", tmp_path / "two")
        return tmp_path / "two/logs/ppo/my_env-build_1"

    def test_goes_on_in_a_copy_of_its_project(self, copy):
        assert events(train(resume=copy, n_timesteps=192)) == ["Changed: n_timesteps: 128 -> 192"]

    def test_takes_another_projects_files_only_if_they_are_named(self, tmp_path, project, copy, refusal, monkeypatch):
        project("0.25", "9", tmp_path / "two")
        write(tmp_path / "two", "gamma: 0.5")
        monkeypatch.chdir(tmp_path / "two")
        assert "other contents in ./conf.yml, ./my_env.py" in refusal("--resume", copy, "-n", 192)
        assert "other contents in ./conf.yml." in refusal("--resume", copy, "-n", 192, "--env", "my_env.py:build")
        train(resume=copy, n_timesteps=192, env="my_env.py:build", conf_file="conf.yml")
        assert "TouchReward: 0.25 -> 9" in events(copy)[0]
        train(resume=copy, n_timesteps=256)

    def test_never_takes_the_original_projects_files_for_those_beside_it(self, tmp_path, copy, refusal):
        write(tmp_path / "two", "gamma: 0.5")
        assert "other contents in ./conf.yml" in refusal("--resume", copy, "-n", 192)

    def test_finds_its_files_from_their_folder_if_it_has_none_beside_it(self, tmp_path, copy):
        write(tmp_path / "one", "gamma: 0.5")
        (tmp_path / "archive/old/runs").mkdir(parents=True)
        run = train(resume=copy.rename(tmp_path / "archive/old/runs/mine"), n_timesteps=192)
        assert "gamma: 0.99 -> 0.5" in events(run)[0]


def test_more_threads_than_any_machine_has_are_refused(tmp_path, refusal):
    assert "num_threads" in refusal("-conf", write(tmp_path), "-f", tmp_path, "-params", "num_threads:1e6")
