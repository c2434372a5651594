import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rlgym.rocket_league.action_parsers import LookupTableAction, RepeatAction

from rlgym_sb3 import RLGymVecEnv, Task
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.tasks.observations import Compact
from tests.real_play import RARE_MOMENTS, histories, moments_in
from tests.twins.test_observations import assert_twin_agrees

pytestmark = pytest.mark.usefixtures("short_probe")

SYMMETRIC = Compact(symmetric=True)
BALL, FORECAST = slice(38, 41), slice(49, 52)
# Of a state bank's columns: the ball's, and a car's.
REFLECTION = [-1, 1, 1, -1, 1, 1, 1, -1, -1] + [-1, 1, 1, 1, -1, -1, -1, 1, 1, 1, -1, -1, 1] * 2
YAWS = [13, 26]
# The Rust physics rounds an axis to a byte, which is not symmetric between its ends.
AT_FULL_LOCK = ["lookup", "multi_discrete", {"continuous": 1e6}]


def at(table, **settings):
    return Task(observation=SYMMETRIC, starts={"states": {"source": np.array([table])}}, **settings)


def test_the_twin_agrees_through_every_rare_moment():
    played = histories(team_size=["2v2", "3v1", "0v1"], observation=[Compact()])
    assert moments_in(played) == {*RARE_MOMENTS, "pad", "goal"}
    assert_twin_agrees(Compact(), played, atol=2e-4)


@settings(max_examples=20)
@given(
    part=st.builds(Compact, others=st.integers(0, 5), symmetric=st.booleans()),
    teams=st.tuples(st.integers(0, 5), st.integers(1, 5)),
    gravity=st.sampled_from([0, 1, 2]),
    seed=st.integers(0, 100),
)
def test_the_twin_agrees_for_any_parameters_and_teams(part, teams, gravity, seed):
    played = histories(1, 30, seed, team_size=teams, observation=[part], mutators={"gravity": gravity})
    assert_twin_agrees(part, played, atol=2e-4)


@settings(max_examples=10)
@given(seed=st.integers(0, 1000), action=st.sampled_from(AT_FULL_LOCK), as_rlgym=st.booleans())
def test_the_same_actions_play_a_start_and_its_reflection_alike(seed, action, as_rlgym):
    rng = np.random.default_rng(seed)
    ball = [*rng.uniform(-500, 500, 2), 900, *rng.uniform(-300, 300, 3), *rng.uniform(-2, 2, 3)]
    cars = [[*rng.uniform(1000, 2500, 2) * side, 1200, *rng.uniform(-1, 1, 9), 50] for side in ([1, -1], [1, 1])]
    start = np.concatenate([ball, *cars])
    reflected = start * REFLECTION
    reflected[YAWS] += np.pi
    played = []
    for table in (start, reflected):
        task = at(table, action=action)
        with RLGymVecEnv(task.to_rlgym if as_rlgym else task, 1, n_workers=0, seed=0) as env:
            env.action_space.seed(seed)
            actions = np.array([[env.action_space.sample() for _ in range(2)] for _ in range(10)])
            played.append([env.reset(), *(env.step(chosen)[0] for chosen in actions)])
    np.testing.assert_allclose(*played, atol=2e-3)
    assert abs(played[0][-1] - played[0][0])[:, 12:15].max() > 0.2, "the actions have turned a car"


@pytest.mark.parametrize(
    "ball", [(0, 0, 800, 500, 300, 400), (0, 0, 600, 0, -200, -100), (3300, 0, 1200, 1200, 0, 400)], ids=str
)
def test_the_forecast_is_near_where_the_ball_goes(make, ball):
    car = [ball[0], ball[1] - (2700**2 - (ball[2] - 17) ** 2) ** 0.5, 17, *[0] * 10]  # 1.5 seconds away
    env = make(at([*ball, 0, 0, 0, *car], team_size="1v0", tick_skip=180), 1)
    [before], [after] = env.reset(), env.step(np.array([8]))[0]
    missed, moved = (2300 * np.linalg.norm(after[BALL] - before[columns]) for columns in (FORECAST, BALL))
    assert missed < 0.3 * moved


def test_an_env_that_reflects_only_its_observation_is_no_task():
    env = Task(observation=SYMMETRIC).to_rlgym()
    assert Task.from_rlgym(env).observation == (SYMMETRIC,)
    env.action_parser = RepeatAction(LookupTableAction())
    with pytest.raises(UsageError, match="only if, its observation is symmetric"):
        Task.from_rlgym(env)
