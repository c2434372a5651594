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


@pytest.mark.parametrize(
    ("span", "drawn", "tried"),
    [
        ({"low": 1e-4, "high": 1e-2, "log": True}, 0.00868930920156838, 0.0087),
        ({"low": 0.99, "high": 0.999}, 0.9953214, 0.9953),
        ({"low": 10_000, "high": 2_000_000, "log": True}, 48_741, 49_000),
        ({"low": 1, "high": 6}, 5, 5),
        ({"low": -300.0, "high": 300.0}, -123.4, -120),
        ({"low": -1.0, "high": 1.0}, 0.0, 0),
        ({"low": 0.1234, "high": 9.0}, 0.1235, 0.1234),
        ({"low": 0.125, "high": 8.125, "step": 1}, 3.125, 3.125),
        ({"low": 0, "high": 0.7, "step": 0.1}, 3 * 0.1, 0.3),
    ],
)
def test_a_trial_gets_the_digits_that_matter(span, drawn, tried):
    space = read_space({"x": span}, [], [])
    study = optuna.create_study()
    drawing = optuna.samplers.PartialFixedSampler({"x": drawn}, optuna.samplers.RandomSampler())
    study.sampler = sampling.avoiding_failures(drawing, study, space)
    value = space["x"].suggest("x", study.ask())
    assert (value, type(value), study.trials[0].params) == (tried, type(drawn), {"x": tried})


@pytest.mark.parametrize(("direction", "sign"), [("maximize", 1), ("minimize", -1)])
def test_the_setting_that_gets_trials_pruned_is_important(direction, sign):
    study = optuna.create_study(direction=direction)
    for n in range(40):
        x, y = n / 40, n * 7 % 40 / 40
        add(study, x, y, TrialState.COMPLETE if x > 0.8 else TrialState.PRUNED, sign * (y if x > 0.8 else 9))
    assert next(iter(sampling.importances(study))) == "x"
    assert next(iter(optuna.importance.get_param_importances(study))) == "y"
