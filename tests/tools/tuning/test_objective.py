import pytest

from rlgym_sb3.tools.tuning.objective import Objective, TrialEvaluation


def curve(*objectives):
    return [
        TrialEvaluation(number=n, steps=100 * n, seconds=2 * n, objective=value) for n, value in enumerate(objectives)
    ]


def goal(**changes):
    return Objective(**{"objective": "success_rate", "budget": 400, "unit": "steps", "n_evaluations": 4} | changes)


def test_a_target_is_reached_on_the_line_between_two_evaluations():
    rising = curve(0, 0.2, 0.6, 1.0, 0.1)
    assert goal(target=0.8).reached(rising) == pytest.approx((250, 5))
    assert goal(target=0.8).value(rising) == pytest.approx(250)
    assert goal(target=0.8, unit="seconds", budget=8).value(rising) == pytest.approx(5)
    assert goal(target=2, minimize=True).value(curve(9, 5, 1)) == pytest.approx(175)
    assert goal(target=0.8).value(curve(0.9)) == 0


def test_every_miss_ranks_below_every_hit_and_a_near_miss_above_a_far_one():
    to_target = goal(target=0.8)
    curves = [curve(0, 0, 0, 0, 0.8), curve(0, 0, 0, 0, 0.5, 0.9), curve(0, 0.7), curve(0, 0.1)]
    values = [to_target.value(each) for each in curves]
    assert sorted(values, key=to_target.rank) == values
    assert [to_target.show(value) for value in values] == ["400", "missed", "missed", "missed"]


def test_a_budget_in_seconds_becomes_the_steps_that_fit_in_it():
    assert goal(unit="seconds", budget=10).steps_in_budget(curve(0, 0, 1)[-1:]) == 500
    assert goal(unit="seconds", budget=10).steps_in_budget([]) is None
