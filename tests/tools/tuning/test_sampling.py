import optuna
import pytest
from optuna.distributions import FloatDistribution
from optuna.trial import TrialState

from rlgym_sb3.tools.tuning import sampling
from rlgym_sb3.tools.tuning.space import read_space

pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")

SPACE = read_space({key: {"low": 0.0, "high": 1.0} for key in "xy"}, [], [])


def add(study, x, y, state=TrialState.COMPLETE, value=None, **facts):
    kinds = dict.fromkeys("xy", FloatDistribution(0, 1))
    study.add_trial(
        optuna.create_trial(state=state, value=value, params={"x": x, "y": y}, distributions=kinds, user_attrs=facts)
    )


@pytest.mark.parametrize("was_interrupted", [False, True])
def test_the_sampler_keeps_away_from_failures_but_not_from_interruptions(was_interrupted):
    study = optuna.create_study(direction="maximize")
    for n in range(20):
        add(study, n / 40, n % 5 / 4, value=n)
        add(study, 0.5 + n / 40, n % 5 / 4, TrialState.FAIL, was_interrupted=was_interrupted)
    drawn = []
    for seed in range(20):
        study.sampler = sampling.avoiding_failures(optuna.samplers.TPESampler(seed=seed), study, SPACE)
        trial = study.ask()
        drawn.append(SPACE["x"].suggest("x", trial))
        trial.set_user_attr("was_interrupted", True)
    assert sum(value > 0.5 for value in drawn) in (range(15, 21) if was_interrupted else range(6))


@pytest.mark.parametrize(("direction", "sign"), [("maximize", 1), ("minimize", -1)])
def test_the_setting_that_gets_trials_pruned_is_important(direction, sign):
    study = optuna.create_study(direction=direction)
    for n in range(40):
        x, y = n / 40, n * 7 % 40 / 40
        add(study, x, y, TrialState.COMPLETE if x > 0.8 else TrialState.PRUNED, sign * (y if x > 0.8 else 9))
    assert next(iter(sampling.importances(study))) == "x"
    assert next(iter(optuna.importance.get_param_importances(study))) == "y"
