"""A fault in a user's env names its match, and leaves the VecEnv usable."""

import pickle
import sys
from functools import partial

import numpy as np
import pytest
from gymnasium import spaces

from rlgym_sb3 import MatchError, RLGymVecEnv
from tests.toys import PerAgent, at_time, walk_env

pytestmark = pytest.mark.usefixtures("short_probe")


def divide_by_zero():
    return 1 / 0


def third_match_with(make, n_workers, good=walk_env, **parts):
    env = make([good, good, partial(walk_env, **parts)], n_workers=n_workers)
    env.reset()
    env.step([0] * 6)
    return env


def test_an_exception_comes_back_with_its_traceback(make, n_workers):
    env = third_match_with(make, n_workers, reward=at_time(2, "b", divide_by_zero, lambda agent, state: 0))
    with pytest.raises(MatchError, match=r"^match 2: the env raised ZeroDivisionError") as raised:
        env.step([0] * 6)
    assert "in divide_by_zero\n    return 1 / 0" in str(raised.value)
    assert pickle.loads(pickle.dumps(raised.value)).match == 2
    with pytest.raises(RuntimeError, match=r"Call reset\(\)"):
        env.step([0] * 6)
    env.reset()
    assert list(env.step([1] * 6)[0][:, 0]) == [1, 101] * 3


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        (divide_by_zero, "ZeroDivisionError"),
        (sys.exit, "SystemExit"),
        (partial(walk_env, start=lambda index, shared_info: shared_info["level"]), "KeyError: 'level'"),
        (lambda: None, "must return an rlgym.api.RLGym, not None"),
    ],
)
def test_a_fault_while_building_names_the_match(n_workers, factory, message):
    with pytest.raises(MatchError, match=f"^match 1: .*{message}"):
        RLGymVecEnv([walk_env, factory], n_workers=n_workers)


def test_a_bug_inside_a_method_is_not_taken_for_a_missing_method(make, n_workers):
    env = make(walk_env, 2, n_workers=n_workers)
    with pytest.raises(MatchError, match="match 1: the env raised AttributeError"):
        env.env_method("render", indices=3)


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    ("observation", "message"),
    [
        (np.array([0, np.nan]), r"is NaN at index \[1\]"),
        ([-np.inf, 0], r"is -inf as float32 at index \[0\]"),
        (np.array([1e300, 0]), "is inf as float32"),
        (np.zeros(3), r"has shape \(3,\), and should have shape \(2,\)"),
        (np.zeros(1), r"has shape \(1,\)"),
        (np.zeros((1, 2)), r"has shape \(1, 2\)"),
        (0.0, r"has shape \(\)"),
        (None, "is not numbers"),
        (np.array([1j, 0]), "is not numbers"),
    ],
)
def test_a_bad_observation_names_the_agent(make, observation, message):
    env = third_match_with(make, 0, observe=at_time(2, "b", lambda: observation))
    with pytest.raises(MatchError, match=f"^match 2: the observation of agent 'b' {message}"):
        env.step([0] * 6)


@pytest.mark.parametrize(
    ("reward", "message"),
    [(np.nan, "is NaN"), (np.inf, "is inf"), (None, "is None"), ("1", "is '1'"), ([1, 2], "is .1, 2.")],
)
def test_a_bad_reward_names_the_agent(make, reward, message):
    env = third_match_with(make, 0, reward=at_time(2, "b", lambda: reward, lambda agent, state: 0))
    with pytest.raises(MatchError, match=f"^match 2: the reward of agent 'b' {message}"):
        env.step([0] * 6)


def test_a_nan_is_caught_on_either_side_of_an_automatic_reset(make, n_workers):
    def ends_now(agent, state):
        return state.time == 2

    env = third_match_with(make, n_workers, observe=at_time(2, "a", lambda: [np.nan, 0]), truncate=ends_now)
    with pytest.raises(MatchError, match="match 2: the observation of agent 'a' is NaN"):
        env.step([0] * 6)

    env.reset()
    env.step([0] * 6)
    env.set_attr("obs_builder", PerAgent(at_time(0, "b", lambda: [np.nan, 0])), indices=4)
    with pytest.raises(MatchError, match="match 2: the first observation of agent 'b' is NaN"):
        env.step([0] * 6)
    with pytest.raises(MatchError, match="match 2: the observation of agent 'b' is NaN"):
        env.reset()


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        ({"place": [np.nan], "zone": 0}, "under 'place' is NaN"),
        ({"place": [0, 0], "zone": 0}, "under 'place' has shape"),
        ({"place": [0], "zone": np.nan}, "under 'zone' holds values that are not int64"),
        ({"place": [0]}, "should have the keys"),
        (np.zeros(2), "is no dict"),
    ],
)
def test_a_bad_dict_observation_names_the_key(make, observation, message):
    def good(agent, state):
        return {"place": [0.0], "zone": 1}

    declared = {"zone": spaces.Discrete(2)}
    sound = partial(walk_env, observe=good, observation_space=declared)
    env = third_match_with(
        make, 0, sound, observe=at_time(2, "b", lambda: observation, good), observation_space=declared
    )
    with pytest.raises(MatchError, match=f"match 2: the observation of agent 'b' .*{message}"):
        env.step([0] * 6)


@pytest.mark.parametrize("positions", [{"a": 0}, {"a": 0, "c": 0}, {"a": 0, "b": 0, "c": 0}])
def test_agents_cannot_change_within_an_episode(make, positions):
    env = make(walk_env, 1, n_workers=0)
    env.reset()
    engine = env.get_attr("transition_engine", 0)[0]
    engine.step = lambda actions, shared_info: setattr(engine.state, "positions", positions) or engine.state
    with pytest.raises(MatchError, match="Agents can change only at a reset"):
        env.step([0, 0])


def test_a_discrete_observation_outside_its_space_names_the_agent(make):
    env = make(lambda: walk_env(observe=lambda agent, state: state.time, observation_space=("discrete", 2)), 1)
    env.reset()
    env.step([0, 0])
    with pytest.raises(MatchError, match="match 0: the observation of agent 'a' is 2, not from 0 to 1"):
        env.step([0, 0])
