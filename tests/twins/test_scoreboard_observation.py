import numpy as np
import pytest

from rlgym_sb3 import Task
from rlgym_sb3.tasks.observations import Scoreboard
from tests.playing import IDLE, same_action

pytestmark = pytest.mark.usefixtures("short_probe")

CARS = [-2000, 0, 17, *[0] * 10, 2000, 0, 17, *[0] * 10]


def seen_in_a_game(make, as_rlgym, ball, seconds, steps):
    starts = {"states": {"source": np.array([[*ball, 0, 0, 0, *CARS]])}}
    task = Task(observation="scoreboard", starts=starts, ends={"game": seconds}, tick_skip=30)
    env = make(task.to_rlgym if as_rlgym else task, 1, n_workers=0)
    return np.array([env.reset(), *(env.step(same_action(env, IDLE))[0] for _ in range(steps))])


@pytest.mark.parametrize("as_rlgym", [False, True])
def test_each_team_sees_its_lead_and_the_clock(make, as_rlgym):
    seen = seen_in_a_game(make, as_rlgym, [0, -4500, 300, 0, -2000, 0], 60, 2)
    expected = [
        [[side * lead, left / 300, 0] for side in (1, -1)] for lead, left in ((0, 60), (0, 59.75), (-0.2, 59.5))
    ]
    np.testing.assert_allclose(seen, expected, atol=1e-6)


@pytest.mark.parametrize("as_rlgym", [False, True])
def test_overtime_has_no_time_left(make, as_rlgym):
    seen = seen_in_a_game(make, as_rlgym, [0, 1000, 93.15, 0, 100, 0], 1, 5)
    np.testing.assert_allclose(seen[[3, 5], 0], [[0, 0.25 / 300, 0], [0, 0, 1]], atol=1e-6)


def test_the_twin_says_what_an_env_without_a_scoreboard_needs():
    with pytest.raises(ValueError, match="ScoreKeeper"):
        Scoreboard().to_rlgym().build_obs([], None, {})
