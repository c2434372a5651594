import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.ball_prediction import SCENARIOS, SECONDS, errors, predicted_places, real_places
from rlgym_sb3 import Task
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.tasks.observations import BallPrediction
from tests.playing import IDLE
from tests.real_play import histories
from tests.twins.test_observations import assert_twin_agrees

SHOTS = [name for name in SCENARIOS if name != "real play"]
CAR = [3000, 0, 17, 0, np.pi / 2, *[0] * 8]


def starting_from(balls, **settings):
    return {
        "team_size": "1v0",
        "starts": {"states": {"source": np.c_[balls, np.tile(CAR, (len(balls), 1))]}},
        **settings,
    }


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_it_is_near_where_the_physics_takes_the_ball(scenario):
    missed = errors(SCENARIOS[scenario](np.random.default_rng(0), 40))
    assert (np.median(missed, axis=0) < [2, 5, 12, 25]).all()
    assert (np.quantile(missed, 0.75, axis=0) < [5, 30, 90, 150]).all()


@pytest.mark.parametrize("scenario", SHOTS)
def test_those_bounds_need_more_than_a_floor(scenario):
    """Even a perfect forecast of bounces on the floor keeps the ball near one line, seen from above."""
    balls = SCENARIOS[scenario](np.random.default_rng(0), 40)
    times = np.array(SECONDS)[:, None]
    free = balls[:, None, :2] + balls[:, None, 3:5] * (0.97**times - 1) / np.log(0.97)
    assert np.quantile(np.linalg.norm(free - real_places(balls)[..., :2], axis=-1)[:, -1], 0.75) > 1000


@pytest.mark.parametrize("gravity", [-1, 0, 0.3, 3])
def test_it_follows_the_tasks_gravity(gravity):
    missed = errors(SCENARIOS["shot at a corner"](np.random.default_rng(0), 20), gravity)
    assert (np.median(missed, axis=0) < [2, 20, 50, 90]).all()


def test_the_twin_agrees_in_real_play():
    part = BallPrediction(velocities=True)
    assert_twin_agrees(part, histories(6, 200, team_size=["1v1", "0v1"], observation=[part]))


@settings(max_examples=25)
@given(
    ticks=st.sets(st.integers(1, 720), min_size=1, max_size=8),
    frame=st.sampled_from(["team", "car", "both"]),
    velocities=st.booleans(),
    scenario=st.sampled_from(SHOTS),
    gravity=st.sampled_from([-10, -1, 0, 0.7, 1, 10]),
    seed=st.integers(0, 100),
)
def test_the_twin_agrees_after_any_bounces(ticks, frame, velocities, scenario, gravity, seed):
    part = BallPrediction(seconds=[tick / 120 for tick in sorted(ticks)], frame=frame, velocities=velocities)
    starts = starting_from(SCENARIOS[scenario](np.random.default_rng(seed), 20), mutators={"gravity": gravity})
    assert_twin_agrees(part, histories(3, 10, seed, observation=[part], **starts))


def test_a_task_later_sees_the_ball_as_it_was_predicted(make):
    part = BallPrediction(seconds=1, frame="team", velocities=True)
    ball = [0, 4000, 900, 1500, 2000, 300, 1, 2, 3]
    env = make(Task(observation=[part, "default"], tick_skip=120, **starting_from([ball])), 1)
    [before], [after] = env.reset(), env.step(np.array([IDLE]))[0]
    assert after[10] < 0, "it has come back off the wall"
    np.testing.assert_allclose(before[:6], after[6:12], atol=3 / 2300)


def test_a_ball_that_was_set_at_rest_hovers_as_in_the_physics():
    balls = np.array([[100, 200, 900, *[0] * 6]], float)
    np.testing.assert_allclose(predicted_places(balls[0]), real_places(balls)[0], atol=0.01)


@pytest.mark.parametrize(
    ("seconds", "complaint"),
    [
        ([1, 0.5], "a tick later"),
        ([1, 1.001], "a tick later"),
        (0, "seconds"),
        (7, "6, not 7$"),
        ([], "at least one time"),
    ],
)
def test_unusable_times_are_refused(seconds, complaint):
    with pytest.raises(UsageError, match=complaint):
        Task(observation={"ball_prediction": seconds})
