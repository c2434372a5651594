import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlgym_sb3 import Task
from rlgym_sb3.tasks.observations import Details
from tests.real_play import RARE_MOMENTS, histories, moments_in
from tests.twins.test_observations import assert_twin_agrees

pytestmark = pytest.mark.usefixtures("short_probe")

PASS, THREAT = slice(14, 18), slice(18, 21)


def test_the_twin_agrees_through_every_rare_moment():
    played = histories(team_size=["2v2", "3v1", "0v1"], observation=[Details()])
    assert moments_in(played) == {*RARE_MOMENTS, "pad", "goal"}
    assert_twin_agrees(Details(), played, atol=2e-4)


@settings(max_examples=10)
@given(teams=st.tuples(st.integers(0, 5), st.integers(1, 5)), seed=st.integers(0, 100))
def test_the_twin_agrees_for_any_teams(teams, seed):
    assert_twin_agrees(Details(), histories(1, 30, seed, team_size=teams, observation=[Details()]), atol=2e-4)


def seen_by_blue(make, ball):
    """It stands on the centre spot, and faces positive x."""
    start = {"states": {"source": np.array([[*ball, 0, 0, 0, 0, 0, 17, *[0] * 10]])}}
    return make(Task(team_size="1v0", observation="details", starts=start), 1).reset()[0]


def test_a_ball_that_will_pass_the_car_is_seen_where_it_passes(make):
    seen = seen_by_blue(make, (1000, 200, 117, -2000, 0, 0))
    np.testing.assert_allclose(seen[PASS], [0, 0.5, 0.25, 0.5], atol=0.01)


@pytest.mark.parametrize(
    ("ball", "threat"),
    [
        ((0, 3120, 100, 0, 2000, 0), (0.75, 0, 0.75)),
        ((0, -3120, 100, 0, -1000, 0), (-0.5, 0, -0.5)),
        ((2000, 3120, 100, 0, 2000, 0), (0.75, 0.75, 0)),
        ((0, 3120, 100, 0, 0, 0), (0, 0, 0)),
    ],
    ids=["a shot", "a slower shot at its own goal", "wide", "at rest"],
)
def test_the_threat_is_of_the_goal_that_the_ball_heads_for(make, ball, threat):
    np.testing.assert_allclose(seen_by_blue(make, ball)[THREAT], threat, atol=1e-4)
