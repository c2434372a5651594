import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlgym_sb3 import load_agent
from rlgym_sb3.train import train
from rlgym_sb3.training.algorithms import ALGORITHMS
from rlgym_sb3.training.config.algorithm_settings import PPOSettings
from rlgym_sb3.training.curriculum import Curriculum
from tests.training.runs import OFF_POLICY, SPY, column, events, saved_steps, start, write
from tests.training.test_resuming import small

pytestmark = pytest.mark.usefixtures("short_probe")

WATCHED = f"callback: '{SPY}'"


def test_schedules_follow_the_runs_steps_across_a_resume(tmp_path, spy):
    def look(model):
        env = model.env.unwrapped
        gammas = {model.gamma, model.rollout_buffer.gamma, model.get_vec_normalize_env().gamma}
        return env.reward_weights()["touch"], env.start_weights()["kickoff"], model.ent_coef, *gammas

    models = spy(look)
    schedules = (
        "reward_weights: {touch: {0: 4, 256: 0}}, start_weights: {kickoff: {64: 0, 192: 1}}, "
        "ent_coef: {0: 0.5, 128: 0.25}, gamma: {128: 0.5, 256: 1}, normalize: true"
    )
    run = train(resume=start(tmp_path, WATCHED, schedules), n_timesteps=384)
    expected = [(4, 0, 0.5, 0.5), (3, 0, 0.375, 0.5), (2, 0.5, 0.25, 0.5), (1, 1, 0.25, 0.75), *[(0, 1, 0.25, 1)] * 2]
    assert models[0][1] + models[1][1] == expected
    assert column(run, "reward_weights/touch") == [4, 3, 2, 1, 0, 0]
    assert column(run, "curriculum/learning_rate") == []
    assert column(run, "curriculum/gamma") == [own[3] for own in expected]


STAGES = """stages: [
  {name: first, until: {steps: 128}, reward_weights: {touch: 5}},
  {name: second, until: {metric: time/total_timesteps, above: 260}, opponents: {idle: 0.5}, learning_rate: 0.5},
  {name: third, n_steps: 8, n_epochs: 2, reward_weights: {goal: 1}, opponents: {idle: 0, past: 1}}]"""


def test_stages_advance_by_steps_and_by_metrics_and_carry_their_changes_on(tmp_path, spy):
    def look(model):
        weights = model.env.unwrapped.reward_weights()
        return model.num_timesteps, model.n_envs, model.n_steps, model.learning_rate, weights["touch"], weights["goal"]

    models = spy(look)
    run = start(tmp_path, WATCHED, STAGES, "n_timesteps: 200, learning_rate: 0.25, batch_size: 16")
    train(resume=run, n_timesteps=300)
    assert [own for _, seen in models for own in seen] == [
        (0, 4, 16, 0.25, 5, 10),
        (64, 4, 16, 0.25, 5, 10),
        (128, 3, 16, 0.5, 5, 10),
        (176, 3, 16, 0.5, 5, 10),
        (224, 3, 16, 0.5, 5, 10),
        (272, 2, 8, 0.5, 5, 1),
        (288, 2, 8, 0.5, 5, 1),
    ]
    assert [event for event in events(run) if "stage" in event] == [
        "Now in stage 2 of 3, second",
        "Now in stage 3 of 3, third",
    ]
    assert models[-1][0]._n_updates == 9
    train(resume=run, n_timesteps=310)
    assert models[-1][1] == [(304, 2, 8, 0.5, 5, 1)]


ON_POLICY = ["ppo", "ppo_mask", "ppo_lstm", "a2c", "trpo"]


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_a_change_of_sizes_lets_the_env_and_its_episodes_go_on(tmp_path, spy, algo):
    def look(model):
        buffer = model.rollout_buffer.buffer_size if algo in ON_POLICY else model.replay_buffer.n_steps
        sizes = (model.n_steps, buffer, getattr(model, "batch_size", None))
        return sizes, model.env, model.env.episode_lengths.tolist(), model.num_timesteps

    models = spy(look)
    batches = [None] * 3 if algo == "a2c" else [8, 16, 4]
    lengths = [16, 4, 8] if algo in ON_POLICY else [1, 3, 1]
    changes = [{"n_steps": lengths[0]}, {"rollout_steps": 16} if algo in ON_POLICY else {"n_steps": 3}]
    changes.append({"n_steps": lengths[2]})
    ends = [{"until": {"steps": 64}}, {"until": {"steps": 96}}, {}]
    stages = [
        end | change | ({"batch_size": batch} if batch else {})
        for end, change, batch in zip(ends, changes, batches, strict=True)
    ]
    run = start(tmp_path, WATCHED, f"stages: {stages}, normalize: false", base=small(algo), algo=algo, eval_freq=0)
    [(model, seen)] = models
    assert list(dict.fromkeys(sizes for sizes, *_ in seen)) == list(zip(lengths, lengths, batches, strict=True))
    assert all(env is model.env and episodes == [steps // 4] * 4 for _, env, episodes, steps in seen)
    assert saved_steps(run) == [0, 128]


@pytest.mark.parametrize(("env", "rows"), [("Soccar1v1-v1", [4, 6]), ("CartPole-v1", [2, 3])])
def test_a_stage_with_more_matches_rebuilds_the_env_and_keeps_the_model(tmp_path, spy, env, rows):
    models = spy(lambda model: (model.num_timesteps, model._n_updates, bool(model.policy.optimizer.state)))
    stages = "stages: [{until: {steps: 64}, rollout_steps: 64}, {min_envs: 3, rollout_steps: 48}]"
    train(resume=start(tmp_path, WATCHED, stages, "n_timesteps: 112", env=env, eval_freq=0), n_timesteps=160)
    assert [model.n_envs for model, _ in models] == [*rows, rows[1]]
    assert [seen for _, seen in models] == [[(0, 0, False)], [(64, 1, True)], [(112, 2, True)]]


def test_a_later_stage_with_a_rollout_of_one_step_is_refused(tmp_path, refusal):
    settings = "n_envs: 1, stages: [{until: {steps: 9}}, {n_steps: 1}]"
    assert "must be greater than 1" in refusal(
        "--env", "CartPole-v1", "-conf", write(tmp_path, settings), "-f", tmp_path
    )


def test_a_later_stage_is_checked_with_its_own_number_of_envs(tmp_path):
    settings = "n_timesteps: 24, n_envs: 1, eval_freq: 0, stages: [{until: {steps: 16}}, {n_envs: 8, n_steps: 1}]"
    assert saved_steps(start(tmp_path, settings, env="CartPole-v1"))[-1] == 24


def test_a_change_of_opponents_keeps_the_replay_buffer(tmp_path, spy):
    models = spy(lambda model: model.replay_buffer.size() * model.n_envs)
    start(tmp_path, WATCHED, "opponents: {idle: {63: 0, 64: 1}}", base=OFF_POLICY, algo="dqn")
    assert [(model.n_envs, seen[0]) for model, seen in models] == [(4, 0), (2, 64)]


def test_a_share_that_slides_rebuilds_the_env_only_now_and_then():
    curriculum = Curriculum(PPOSettings(n_timesteps=1, opponents={"idle": {0: 0.33, 1000: 0.12}}), (0, 2000), None)
    shares = dict.fromkeys(curriculum.values(steps).opponents["idle"] for steps in range(2000))
    assert list(shares) == [0.33, 0.3, 0.25, 0.2, 0.15, 0.1, 0.12]


@pytest.mark.parametrize("has_provider", [False, True])
def test_a_python_env_finds_the_count_and_the_values_in_its_shared_info(tmp_path, spy, n_workers, has_provider):
    models = spy(lambda model: model.env.unwrapped.reward_weights()["TouchReward"])
    settings = (
        f"metrics: 'tests.training.readers:read_shared_info', n_workers: {n_workers}, "
        "shared_info: {spirit: {0: 0, 256: 1}}, "
        "reward_weights: {TouchReward: {0: 3, 192: 0}}, learning_rate: {0: 0.5, 128: 0.25}"
    )
    run = start(
        tmp_path,
        WATCHED,
        settings,
        env="tests.training.readers:build_reader",
        env_kwargs={"has_provider": has_provider},
    )
    train(resume=run, n_timesteps=256)
    assert column(run, "metrics/steps") == [0, 64, 128, 192]
    assert column(run, "metrics/spirit") == [0, 0.25, 0.5, 0.75]
    assert column(run, "metrics/rate") == [0.5, 0.375, 0.25, 0.25]
    assert column(run, "metrics/touch") == models[0][1] + models[1][1] == [3, 2, 1, 0]
    assert load_agent(run).steps == 256


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("stages: [{until: {steps: 9}}, {reward_weights: {tuoch: 1}}]", "Did you mean 'touch'?"),
        ("stages: [{until: {steps: 9}}, {opponents: {strikr: 1}}]", "Did you mean 'striker'?"),
        ("stages: [{until: {steps: 9}}, {learning_rat: 1}]", "stages.1: unknown key for a stage 'learning_rat'. Did"),
        ("stages: [{until: {steps: 9}}, {gamma: 2}]", "stages.1: gamma: should be less than or equal to 1"),
        ("stages: [{until: {step: 9}}, {}]", "Did you mean 'steps'?"),
        ("stages: [{until: {metric: a}}, {}]", "either above or below"),
        ("stages: [{gamma: 0.5}, {}]", "stages.0: each stage needs an until"),
        ("opponents: {idle: {0: 0, 99: 0.6}, past: 0.5}", "add up to 1.1 at step 99"),
        ("start_weights: {kickof: 1}", "start_weights: unknown start 'kickof'"),
        ("env_kwargs: {starts: kickoff}, start_weights: {kickoff: {0: 1, 64: 0}}", "no start has a weight at step 64"),
        ("gamma: {0: 0.5, 1.5: 1}", "gamma: should be a valid integer"),
        ("stages: [{until: {steps: 9}}, {rollout_steps: 1e12}]", "GB of memory"),
        ("stages: [{until: {steps: 9}}, {n_steps: 1e9, n_envs: 99}]", "GB of memory"),
        ("stages: [{until: {steps: 9}}, {n_steps: 1, n_envs: 1e7}]", "10,000,000 matches need at least"),
        ("eval_freq: 0, stages: [{until: {metric: eval/rating, above: 1}}, {}]", "this run has no evaluation"),
        ("gamma: {}", "a schedule needs a number"),
        ("shared_info: {spirit: 1}", "shared_info is for an env from a factory"),
    ],
)
def test_a_mistake_in_any_stage_is_refused_before_the_first(tmp_path, refusal, settings, message):
    assert message in refusal("-conf", write(tmp_path, settings), "-f", tmp_path / "logs")
    assert not (tmp_path / "logs").exists()


def test_a_metric_that_never_comes_is_pointed_out(tmp_path):
    with pytest.warns(UserWarning, match="Did you mean 'game/touches_per_minute'"):
        start(tmp_path, "n_timesteps: 1400, stages: [{until: {metric: game/touches_a_minute, above: 1}}, {}]")


@given(st.lists(st.tuples(st.integers(1, 30), st.integers(1, 100) | st.just(math.inf)), max_size=6))
def test_no_change_of_budget_makes_a_linear_schedule_jump(resumes):
    settings, steps, progress, rates = PPOSettings(n_timesteps=1, learning_rate="lin_1"), 0, None, []
    for length, left in [(5, 10), *resumes]:
        curriculum = Curriculum(settings, (0, steps + left), progress)
        own = [curriculum.values(steps + n).hyperparams["learning_rate"] for n in range(min(length, left))]
        assert own[0] == (rates[-1] if rates and progress.descents["learning_rate"].end != steps + left else own[0])
        rates, steps, progress = rates + own, steps + len(own), curriculum.progress
    assert min(rates) > 0
    assert (np.diff(rates) <= 0).all()


def spirits_and_timeout(model):
    now = model.env.unwrapped.task_parameters()
    return now["rewards.goal.team_spirit"], now["rewards.touch.team_spirit"], now["ends.timeout.seconds"]


def test_a_tasks_parameters_follow_schedules_and_stages_and_an_edit_to_the_task_wins(tmp_path, spy):
    models, task = spy(spirits_and_timeout), tmp_path / "task.yml"
    text = "rewards: {{goal: 1, touch: {{weight: 1, team_spirit: {}}}}}\nends: [{{timeout: {}}}]\n"
    task.write_text(text.format(0, 30))
    settings = (
        "task_parameters: {team_spirit: {0: 0, 256: 1}, ends.timeout.seconds: 5}, stages: [{until: {steps: 64}}, "
        "{until: {steps: 128}, task_parameters: {ends.timeout.seconds: null}}, "
        "{task_parameters: {ends.timeout.seconds: 7}}]"
    )
    run = start(tmp_path, WATCHED, settings, env=task, n_timesteps=192)
    assert models[0][1] == [(0, 0, 5), (0.25, 0.25, 30), (0.5, 0.5, 7)]
    assert column(run, "task_parameters/team_spirit") == [0, 0.25, 0.5]
    task.write_text(text.format(0.125, 40))
    train(resume=run, n_timesteps=256)
    train(resume=run, n_timesteps=320)
    assert models[1][1] + models[2][1] == [(0.75, 0.125, 40), (1, 0.125, 40)]


@pytest.mark.parametrize(
    ("env", "parameters", "message"),
    [
        ("Quickstart1v1-v0", "{team_spirit: {0: 0, 1e9: 2}}", "team_spirit"),
        ("Quickstart1v1-v0", "{ends.timeout.seconds: lin_30}", "greater than 0"),
        ("Quickstart1v1-v0", "{rewards: {goal: {team_spirit: 1}}}", "with dots"),
        ("CartPole-v1", "{team_spirit: 1}", "is for a task"),
    ],
)
def test_a_parameter_that_would_fail_later_is_refused_at_once(tmp_path, refusal, env, parameters, message):
    conf = write(tmp_path, f"task_parameters: {parameters}")
    assert message in refusal("--env", env, "-conf", conf, "-f", tmp_path)
