"""The native back end against RLGym's own components and engine."""

from collections import Counter

import numpy as np
import pytest
from rlgym.rocket_league.action_parsers import LookupTableAction
from rlgym.rocket_league.common_values import BOOST_LOCATIONS
from rlgym.rocket_league.done_conditions import AnyCondition, NoTouchTimeoutCondition, TimeoutCondition

from examples.quickstart_env import build_env
from rlgym_sb3 import Task, _core
from rlgym_sb3.tasks.registry import TASKS
from tests.playing import IDLE, STRAIGHT_BOOST, chase, same_action
from tests.real_play import RARE_MOMENTS, note_moments, ram, rows


def test_the_action_table_is_rlgyms():
    table = _core.controls_of('{"type": "lookup"}', np.arange(90, dtype=np.float32)[:, None])
    np.testing.assert_array_equal(table, LookupTableAction.make_lookup_table())


@pytest.mark.parametrize("team_size", [1, 2])
def test_observations_and_rewards_equal_rlgyms_on_states_from_native_play(make, team_size):
    # Without an end, the state after a goal can be read too.
    env = make(TASKS[f"Quickstart{team_size}v{team_size}-v0"].replace(ends=[]), 4, seed=0)
    stock, rng, seen = build_env(team_size), np.random.default_rng(0), Counter()
    observations = env.reset()
    env.env_method("set_state", ram(env.get_attr("state", 0)[0]), indices=0)
    for step in range(900):
        actions = chase(observations, rng) if step > 5 else same_action(env, STRAIGHT_BOOST)
        observations, rewards, *_ = env.step(actions)
        for of_match in map(env.rows_of, range(4)):
            state = env.get_attr("state", of_match[0])[0]
            agents = list(state.cars)
            np.testing.assert_allclose(
                observations[of_match], rows(stock.obs_builder.build_obs(agents, state, {})), atol=1e-6
            )
            np.testing.assert_allclose(
                rewards[of_match], rows(stock.reward_fn.get_rewards(agents, state, {}, {}, {})), 1e-6
            )
            note_moments(state, seen)
    assert set(seen) == {*RARE_MOMENTS, "pad", "goal"}


@pytest.mark.parametrize("team_size", [1, 2])
def test_observations_equal_rlgyms_on_states_from_its_own_engine(make, team_size):
    env, stock = make(f"Quickstart{team_size}v{team_size}-v0", 1), build_env(team_size)
    rng, seen = np.random.default_rng(0), Counter()
    stock.reset()
    expected = stock.set_state(ram(stock.state))
    for step in range(1500):
        actions = chase(rows(expected), rng, 0.3) if step > 5 else same_action(env, STRAIGHT_BOOST)
        expected, *_ = stock.step(dict(zip(stock.agents, actions[:, None], strict=True)))
        [observations] = env.env_method("set_state", stock.state, indices=0)
        assert list(observations) == list(expected)
        np.testing.assert_allclose(rows(observations), rows(expected), atol=1e-6)
        note_moments(stock.state, seen)
    assert set(seen) >= {"is_demoed", "is_flipping", "is_supersonic", "pad"}


def test_kickoffs_are_rlgyms(make):
    env, stock = make("Quickstart2v2-v0", 400, seed=0), build_env(2)
    ours = env.reset().reshape(400, -1)
    theirs = np.array([rows(stock.reset()).ravel() for _ in range(600)])
    distances = np.abs(np.unique(ours, axis=0)[:, None] - np.unique(theirs.round(6), axis=0)).max(axis=-1)
    assert distances.shape == (20, 20)
    assert (distances.min(axis=0) < 1e-5).all()


def play_both(make, actions):
    """Blue's observation after each action, from one state, in each engine."""
    env, stock = make("Quickstart1v1-v0", 1), build_env()
    env.reset()
    stock.reset()
    for _ in range(5):
        stock.step({agent: np.array([IDLE]) for agent in stock.agents})
    env.env_method("set_state", stock.state, indices=0)
    ours = [env.step([action, IDLE])[0][0] for action in actions]
    theirs = [stock.step({"blue-0": np.array([a]), "orange-0": np.array([IDLE])})[0]["blue-0"] for a in actions]
    return np.array(ours), np.array(theirs)


def test_controls_act_one_tick_late_as_in_rlgym(make):
    powerslide, handbrake, rise_a_tick = 17, 44, 5 / 120
    ours, theirs = play_both(make, [powerslide, powerslide, IDLE, IDLE])
    assert ours[:, handbrake] == pytest.approx(theirs[:, handbrake], abs=1e-6)
    assert ours[0, handbrake] == pytest.approx(7 * rise_a_tick)


def test_a_flip_reads_the_same_in_both_engines(make):
    table = LookupTableAction.make_lookup_table().tolist()
    jump, stall = table.index([0, 0, 0, 0, 0, 1, 0, 0]), table.index([0, 0, 0, 0, 1, 1, 0, 1])
    ours, theirs = play_both(make, [jump] * 3 + [IDLE] * 2 + [stall] + [IDLE] * 12)
    flags = [43, 45, 46, 47, 48, 49, 50]
    np.testing.assert_array_equal(ours[:, flags], theirs[:, flags])
    has_flipped, is_flipping = ours[-1, 47:49]
    assert (has_flipped, is_flipping) == (1, 0)


def test_every_pad_has_rlgyms_index(make):
    env = make("Quickstart1v1-v0", 1)
    for pad, (x, y, _) in enumerate(BOOST_LOCATIONS):
        env.reset()
        state = env.get_attr("state", 0)[0]
        state.cars["blue-0"].physics.position[:2] = x, y
        state.cars["orange-0"].physics.position[:2] = 500, 0
        env.env_method("set_state", state, indices=0)
        env.step([IDLE, IDLE])
        state = env.get_attr("state", 0)[0]
        assert list(np.flatnonzero(state.boost_pad_timers)) == [pad]

        state.cars["blue-0"].boost_amount = 0
        env.env_method("set_state", state, indices=0)
        env.step([IDLE, IDLE])
        assert env.get_attr("state", 0)[0].cars["blue-0"].boost_amount == 0


@pytest.mark.parametrize("tick_skip", [1, 7, 8])
def test_timeouts_fall_on_the_same_step_as_rlgyms(make, tick_skip):
    env = make(Task(tick_skip=tick_skip, ends={"timeout": 9, "no_touch": 4}), 1, seed=0)
    endless = make(Task(tick_skip=tick_skip, ends=[]), 1, seed=0)
    condition, rng, lengths = (
        AnyCondition(TimeoutCondition(9), NoTouchTimeoutCondition(4)),
        np.random.default_rng(0),
        [],
    )
    for seed in range(8):
        env.seed(seed)
        endless.seed(seed)
        observations, _ = env.reset(), endless.reset()
        state = endless.get_attr("state", 0)[0]
        condition.reset(list(state.cars), state, {})
        done = False
        while not done:
            actions = chase(observations, rng, randomness=seed / 20)
            observations, _, [done, _], _ = env.step(actions)
            endless.step(actions)
            state = endless.get_attr("state", 0)[0]
            assert done == condition.is_done(list(state.cars), state, {})["blue-0"]
        lengths.append(state.tick_count)
    assert len(set(lengths)) > 1
