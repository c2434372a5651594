"""Seeds, options, metrics, rendering and state, for Python envs."""

import random
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.vec_env import VecMonitor

from rlgym_sb3 import MatchError
from rlgym_sb3.common.random_state import callers_streams_kept, streams_of
from tests.playing import record
from tests.toys import FreshInfo, TimeRenderer, Walk, noisy_env, walk_env

pytestmark = pytest.mark.usefixtures("short_probe")


def test_play_does_not_depend_on_how_matches_are_split(make):
    first, *others = [record(make(noisy_env, 5, n_workers=n, seed=4), 30) for n in (0, 1, 3)]
    for other in others:
        np.testing.assert_array_equal(other, first)


def test_no_two_matches_share_their_draws(make):
    starts = [make(noisy_env, 6, n_workers=0, seed=seed).reset()[:, 0] for seed in (0, 1, 2, None, None)]
    assert len(np.unique(starts)) == 5 * 12


def test_matches_in_the_caller_leave_its_generators_alone(make):
    def draws(between):
        random.seed(1)
        np.random.seed(1)
        random.gauss(0, 1), np.random.randn()  # each keeps a spare for the next call
        between()
        return random.gauss(0, 1), random.random(), np.random.randn(), np.random.rand()

    assert draws(lambda: record(make(noisy_env, 2, n_workers=0), 10)) == draws(lambda: None)


@given(turns=st.lists(st.tuples(st.integers(0, 2), st.integers(0, 700)), max_size=8))
def test_each_stream_goes_on_exactly_where_it_stopped(turns):
    streams, twins = [streams_of(seed) for seed in range(3)], [random.Random(seed) for seed in range(3)]
    with callers_streams_kept():
        for match, count in turns:
            with streams[match]:
                assert [random.gauss(0, 1) for _ in range(count)] == [twins[match].gauss(0, 1) for _ in range(count)]
                assert random.getstate() == twins[match].getstate()


def test_a_step_may_enter_streams_of_its_own(make):
    def reward(agent, state):
        with callers_streams_kept(), streams_of(7):
            return random.random()

    env = make(partial(walk_env, reward=reward), 1, n_workers=0)
    env.reset()
    assert list(env.step([0, 0])[1]) == pytest.approx([random.Random(7).random()] * 2)


@pytest.mark.parametrize("provider", [None, FreshInfo()])
def test_options_reach_the_mutator_for_one_reset(make, n_workers, provider):
    def start(index, shared_info):
        return shared_info.get("reset_options", {"at": -1})["at"]

    env = make(partial(walk_env, start=start, shared_info_provider=provider), 2, n_workers=n_workers)
    env.set_options({"at": 7})
    assert list(env.reset()[:, 0]) == [7] * 4
    env.set_options([{}, {}, {}, {"at": 9}])
    assert list(env.reset()[:, 0]) == [-1, -1, 9, 9]
    for _ in range(5):
        observations, *_ = env.step([0] * 4)
    assert list(observations[:, 0]) == [-1] * 4


def test_metrics_arrive_in_the_infos(make, n_workers):
    def metrics(state, shared_info):
        late = {"is_success": state.positions["a"] > 5} if state.time == 5 else {}
        # The two matches name their metrics in different orders.
        first = {"ahead": 1} if state.positions["a"] else {}
        return {**first, "time": state.time, "place": {"b": state.positions["b"]}, **late}

    env = VecMonitor(make(walk_env, 2, n_workers=n_workers, metrics=metrics), info_keywords=("is_success",))
    env.reset()
    infos = env.step([0, 1, 2, 2])[3]
    assert infos == [
        {"time": 1},
        {"time": 1, "place": 101},
        {"ahead": 1, "time": 1},
        {"ahead": 1, "time": 1, "place": 102},
    ]
    for _ in range(4):
        infos = env.step([0, 1, 2, 2])[3]
    assert [(info["time"], info["episode"]["is_success"]) for info in infos] == [(5, 0), (5, 0), (5, 1), (5, 1)]
    assert env.step([0] * 4)[3][2] == {"time": 1}


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (3.0, "must return a dict"),
        ({"speed": [1, 2]}, "'speed' that is .1, 2., not one number"),
        ({"speed": {"c": 1}}, "'c', which is not one of the agents"),
        ({"episode": 1}, "other than SB3's"),
        ({str(number): 0 for number in range(300)}, "more than 256 names"),
    ],
)
def test_bad_metrics_are_named(make, result, message):
    env = make(walk_env, 1, n_workers=0, metrics=lambda state, shared_info: result)
    env.reset()
    with pytest.raises(MatchError, match=f"match 0: the metrics function .*{message}"):
        env.step([0, 0])


def test_matches_with_a_renderer_are_drawn_once(make, n_workers):
    factories = [walk_env, lambda: walk_env(renderer=TimeRenderer())]
    env = make(factories, n_workers=n_workers, render_mode="human")
    env.reset()
    assert env.render() is None
    assert env.get_attr("shared_info", [0, 2]) == [{}, {"frames": 1}]

    env = make(factories * 2, n_workers=n_workers, render_mode="rgb_array")
    env.reset()
    env.step([0] * 8)
    np.testing.assert_array_equal(env.render(), np.ones((8, 6, 3)))


def test_a_state_may_bring_other_agents_but_not_more(make, n_workers):
    env = make(walk_env, 2, n_workers=n_workers)
    env.reset()
    env.env_method("set_state", Walk({"x": 5.0, "y": 6.0}), indices=2)
    env.env_method("set_state", Walk({"b": 8.0, "a": 7.0}), indices=0)
    assert list(env.step([1] * 4)[1]) == [8, 9, 6, 7]
    with pytest.raises(MatchError, match="match 1: it has 2 rows"):
        env.env_method("set_state", Walk({"x": 5.0}), indices=2)
    assert env.reset().shape == (4, 2)


def test_what_cannot_be_pickled_can_still_be_found(make):
    def build():
        env = walk_env()
        env.lines = (line for line in ())
        return env

    env = make(build, 1)
    assert env.has_attr("lines")
    with pytest.raises(ValueError, match="cannot pickle 'generator'"):
        env.get_attr("lines")
    assert env.reset().shape == (2, 2)


def test_another_engine_has_no_game_totals(make):
    env = make(walk_env, 1, n_workers=0)
    record(env, 3)
    assert env.game_totals() == (0, 0, 0)
