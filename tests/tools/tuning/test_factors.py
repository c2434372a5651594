import numpy as np
import pytest

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.tools.tuning.factors import factor_space, with_factors
from rlgym_sb3.training.runs.new_run import plan_new_run


def run_at(steps, env="Soccar1v1-v1", **flags):
    """As after -i of a model with that many steps, whose shipped schedules go on."""
    config = plan_new_run("ppo", env, None, flags, 0, None, None)
    config.record.first_step = config.record.schedules_start = steps
    return config


def values(config, steps):
    curriculum = config.curriculum()
    curriculum.values(config.steps)
    curriculum.advance(steps, {})
    now = curriculum.values(steps)
    weights = {f"reward_weights.{name}": weight for name, weight in now.reward_weights.items()}
    return {key: value for key, value in now.hyperparams.items() if value is not None} | weights


@pytest.mark.parametrize("seed", range(4))
def test_what_is_left_of_each_schedule_is_multiplied_in_every_stage(seed):
    rng = np.random.default_rng(seed)
    stages = [
        {"until": {"steps": 4e7}, "ent_coef": {0: 0.01, 2e7: 0.02}},
        {"until": {"steps": 4e8}, "reward_weights": {"goal": 7}},
        {"ent_coef": "lin_0.03", "gamma": 0.9},
    ]
    flags = {"stages": stages, "learning_rate": "lin_3e-4", "reward_weights.goal": 5} if seed % 2 else {}
    config = run_at(int(10 ** rng.uniform(5, 8.5)), **flags)
    factors = {key: rng.uniform(0.5, 2) for key in factor_space(config, None)}
    tuned = with_factors(config, factors)
    for steps in config.steps + rng.integers(0, [1, 1e6, 1e7, 1e8, 9e8]):
        expected = values(config, steps)
        for key, factor in factors.items():
            if key in expected:
                expected[key] = 1 - (1 - expected[key]) / factor if key == "gamma" else expected[key] * factor
        assert {key: values(tuned, steps)[key] for key in expected} == pytest.approx(expected, rel=1e-3)


def test_the_usual_space_leaves_out_what_is_0_for_good():
    early, late = (factor_space(run_at(steps), None).keys() for steps in (0, 10**8))
    assert late >= {"learning_rate", "ent_coef", "gamma", "reward_weights.goal", "reward_weights.kickoff"}
    assert early - late == {f"reward_weights.{name}" for name in ("speed_to_ball", "face_ball", "touch")}


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"learning_rte": [2]}, "unknown setting with a schedule 'learning_rte'.*'learning_rate'"),
        ({"policy_kwargs.net_arch": [[4]]}, "unknown setting with a schedule"),
        ({"ent_coef": {"low": 0, "high": 2}}, "ent_coef: along a run, a search space gives factors"),
        ({"ent_coef": [True, "lin_2"]}, "ent_coef: along a run, a search space gives factors"),
        ({"advantage_filter": [1, 5]}, "advantage_filter cannot be multiplied by 5"),
    ],
)
def test_a_mistake_in_a_space_of_factors_is_named(space, message):
    with pytest.raises(UsageError, match=f"search_space: {message}"):
        factor_space(run_at(10**8), space)
