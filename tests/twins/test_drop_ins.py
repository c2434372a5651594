"""The drop-ins among RLGym's and rlgym-tools' own components."""

import copy
import pickle
import random
from collections import Counter
from importlib import import_module

import numpy as np
import pytest
from rlgym.rocket_league import obs_builders, sim
from rlgym.rocket_league.action_parsers import LookupTableAction, RepeatAction
from rlgym.rocket_league.api import Car, GameState
from rlgym.rocket_league.common_values import BOOST_LOCATIONS
from rlgym.rocket_league.reward_functions import GoalReward, TouchReward
from rlgym.rocket_league.state_mutators import FixedTeamSizeMutator, KickoffMutator, MutatorSequence

from examples.quickstart_env import build_env
from rlgym_sb3.drop_ins import DefaultObs, RocketSimEngine
from tests.playing import IDLE, STRAIGHT_BOOST, chase, record
from tests.real_play import RARE_MOMENTS, note_moments, ram, rows, states


def tool(path, *args, **kwargs):
    module, _, name = path.rpartition(".")
    return getattr(import_module(f"rlgym_tools.rocket_league.{module}"), name)(*args, **kwargs)


def fast_env(team_size=2, **parts):
    random.seed(0)
    np.random.seed(0)
    env = build_env(team_size)
    vars(env).update({"transition_engine": RocketSimEngine(), "obs_builder": DefaultObs(team_size), **parts})
    return env


def play(env, steps, rammed=False):
    """Each step's state, observations and rewards, with cars that chase the ball."""
    rng, eyes, played = np.random.default_rng(0), obs_builders.DefaultObs(), []
    env.reset()
    if rammed:
        env.state.ball.linear_velocity[1] = 2000  # towards a goal
        env.state.ball.position[:2] = 600, 3000
        env.set_state(ram(env.state))
    for step in range(steps):
        actions = chase(rows(eyes.build_obs(env.agents, env.state, {})), rng)
        actions = np.full_like(actions, STRAIGHT_BOOST) if rammed and step < 5 else actions
        observations, rewards, terminated, truncated = env.step(dict(zip(env.agents, actions[:, None], strict=True)))
        played.append((env.state, observations, rewards))
        if any(terminated.values()) or any(truncated.values()) or step % 300 == 299:
            env.reset()
    return played


def test_our_observations_equal_rlgyms_on_our_engines_states():
    stock, seen = obs_builders.DefaultObs(2), Counter()
    for state, observations, _ in play(fast_env(), 1500, rammed=True):
        expected = stock.build_obs(list(state.cars), state, {})
        assert (list(observations), rows(observations).dtype) == (list(expected), rows(expected).dtype)
        np.testing.assert_allclose(rows(observations), rows(expected), atol=1e-6)
        note_moments(state, seen)
    assert set(seen) == {*RARE_MOMENTS, "pad", "goal"}


@pytest.mark.parametrize("padding", [None, 1, 3])
def test_our_observations_equal_rlgyms_on_its_engines_states(padding):
    settings = {"zero_padding": padding, "pos_coef": np.array([1 / 4096, 1 / 5120, 1 / 2044]), "boost_coef": 0.02}
    ours, stock = pickle.loads(pickle.dumps(DefaultObs(**settings))), obs_builders.DefaultObs(**settings)
    for state, observations, _ in play(fast_env(transition_engine=sim.RocketSimEngine(), obs_builder=ours), 200, True):
        np.testing.assert_allclose(rows(observations), rows(stock.build_obs(list(state.cars), state, {})), atol=1e-6)
    assert ours.get_obs_space("blue-0") == stock.get_obs_space("blue-0")


@pytest.mark.parametrize("rearrange", [np.asfortranarray, np.float64, lambda array: array[::-1].copy()[::-1]])
def test_an_arrays_layout_in_memory_makes_no_difference(rearrange):
    controls, results = np.random.default_rng(0).uniform(-1, 1, (8, 8)).astype(np.float32), []
    for arrange in (np.ascontiguousarray, rearrange):
        engine, state = RocketSimEngine(), copy.deepcopy(states()[99])
        for body in (car.physics for car in state.cars.values()):
            body.position, body.rotation_mtx = arrange(body.position), arrange(body.rotation_mtx)
        engine.set_state(state, {})
        after = engine.step(dict.fromkeys(state.cars, arrange(controls)), {})
        results.append([rows(DefaultObs().build_obs(list(own.cars), own, {})) for own in (state, after)])
    np.testing.assert_array_equal(*results)


def test_a_pads_timer_runs_down_whether_it_was_set_or_the_pad_was_taken():
    env, taken, set_by_hand = fast_env(1), 16, 0
    env.reset()
    state = env.state
    state.cars["blue-0"].physics.position[:2] = BOOST_LOCATIONS[taken][:2]
    state.cars["blue-0"].boost_amount, state.boost_pad_timers[set_by_hand] = 95, 1.5
    env.set_state(state)
    second = dict.fromkeys(env.agents, np.zeros((120, 8)))
    timers = np.array([env.transition_engine.step(second, {}).boost_pad_timers for _ in range(5)])
    expected = np.zeros_like(timers)
    expected[:3, taken], expected[0, set_by_hand] = (3, 2, 1), 0.5
    np.testing.assert_allclose(timers, expected, atol=0.02)


def test_subclasses_and_changed_attributes_work_as_with_rlgyms():
    results = []
    for base in (DefaultObs, obs_builders.DefaultObs):

        class Longer(base):
            def _build_obs(self, agent, state, shared_info):
                return np.append(super()._build_obs(agent, state, shared_info), 7)

        class OtherCars(base):
            def _generate_car_obs(self, car, inverted):
                return super()._generate_car_obs(car, inverted)[:3]

        changed, state = base(), states()[99]
        changed.build_obs(["blue-0"], state, {})
        changed.POS_COEF, changed.zero_padding = 0.001, 4
        results.append([own.build_obs(["orange-1"], state, {})["orange-1"] for own in (Longer(), OtherCars(), changed)])
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_states_are_rlgyms_own_objects_and_share_nothing():
    (first, *_), (second, *_) = play(fast_env(), 2)
    [(stock, *_)] = play(build_env(2), 1)
    assert (type(first), type(first.cars["blue-0"])) == (GameState, Car)
    for name in Car.__slots__:
        assert type(getattr(first.cars["blue-0"], name)) is type(getattr(stock.cars["blue-0"], name)), name
    for name in ("position", "rotation_mtx"):
        ours, theirs = getattr(first.ball, name), getattr(stock.ball, name)
        assert (ours.shape, ours.dtype, ours.flags.writeable) == (theirs.shape, theirs.dtype, True)
        assert not np.shares_memory(ours, getattr(second.ball, name))
    assert pickle.loads(pickle.dumps(second)).tick_count == copy.deepcopy(second).tick_count == 16


@pytest.mark.parametrize("rlbot_delay", [True, False])
def test_a_drive_and_a_jump_go_as_in_rlgyms_engine(rlbot_delay):
    controls = np.zeros((60, 8))
    controls[:, 0], controls[20:, 1], controls[40:, 5], controls[:1, 7] = 1, 0.5, 1, 1
    ends = []
    for engine in (RocketSimEngine(rlbot_delay), sim.RocketSimEngine(rlbot_delay)):
        env = fast_env(1, transition_engine=engine)
        env.reset()
        first = engine.step(dict.fromkeys(env.agents, controls[:1]), {}).cars["blue-0"].handbrake
        car = engine.step(dict.fromkeys(env.agents, controls[1:]), {}).cars["blue-0"]
        assert (first > 0, car.has_jumped, engine.state.tick_count) == (not rlbot_delay, True, 60)
        ends.append(car.physics.position)
    np.testing.assert_allclose(*ends, atol=8)


@pytest.mark.parametrize(
    "reward",
    [
        GoalReward(),
        TouchReward(),
        tool("reward_functions.advanced_touch_reward.AdvancedTouchReward"),
        tool("reward_functions.aerial_distance_reward.AerialDistanceReward"),
        tool("reward_functions.ball_travel_reward.BallTravelReward", 1.0),
        tool("reward_functions.boost_change_reward.BoostChangeReward"),
        tool("reward_functions.boost_keep_reward.BoostKeepReward"),
        tool("reward_functions.demo_reward.DemoReward"),
        tool("reward_functions.goal_prob_reward.GoalViewReward"),
        tool("reward_functions.velocity_player_to_ball_reward.VelocityPlayerToBallReward"),
        tool("reward_functions.wavedash_reward.WavedashReward"),
    ],
    ids=lambda reward: type(reward).__name__,
)
def test_their_rewards_are_earned_on_our_engine(reward):
    paid = np.array([rows(rewards) for *_, rewards in play(fast_env(reward_fn=reward), 1500, rammed=True)])
    assert np.isfinite(paid).all()
    assert paid.any()


def test_their_mutators_observations_parsers_and_providers_work_together():
    env = fast_env(
        state_mutator=MutatorSequence(
            tool("state_mutators.variable_team_size_mutator.VariableTeamSizeMutator", {(1, 1): 1, (3, 2): 1}),
            tool("state_mutators.hitbox_mutator.HitboxMutator", "dominus"),
            tool("state_mutators.config_mutator.ConfigMutator", gravity=0.5),
            tool(
                "state_mutators.weighted_sample_mutator.WeightedSampleMutator",
                [KickoffMutator(), tool("state_mutators.random_physics_mutator.RandomPhysicsMutator")],
                [1, 3],
            ),
            tool("state_mutators.augment_mutator.AugmentMutator"),
        ),
        obs_builder=tool("obs_builders.relative_default_obs.RelativeDefaultObs"),
        action_parser=tool("action_parsers.delayed_action.DelayedAction", RepeatAction(LookupTableAction()), 3),
        shared_info_provider=tool("shared_info_providers.ball_prediction_provider.BallPredictionProvider", 1, 0.2),
    )
    played = [step for _ in range(300) for step in play(env, 2)]
    assert {len(state.cars) for state, *_ in played} == {2, 5}
    assert {(state.config.gravity, car.hitbox_type) for state, *_ in played for car in state.cars.values()} == {
        (0.5, 1)
    }
    assert all(np.isfinite(rows(observations)).all() for _, observations, _ in played)


def test_they_run_in_workers_and_follow_the_seed(make):
    def build():
        env = build_env()
        env.transition_engine, env.obs_builder = RocketSimEngine(), DefaultObs(1)
        return env

    np.testing.assert_array_equal(record(make(build, 3, seed=1), 50), record(make(build, 3, seed=1, n_workers=0), 50))


@pytest.mark.parametrize(
    ("actions", "error", "message"),
    [
        ({"blue-0": np.zeros((8, 8))}, KeyError, "2 agents"),
        ({"blue-0": np.zeros((8, 8)), "nobody": np.zeros((8, 8))}, KeyError, "orange-0"),
        ({"blue-0": np.zeros((8, 8)), "orange-0": np.zeros(8)}, ValueError, r"'orange-0' must have shape \(ticks, 8\)"),
        ({"blue-0": np.zeros((8, 8)), "orange-0": np.zeros((4, 8))}, ValueError, "for fewer"),
        ({"blue-0": np.full((8, 8), np.nan), "orange-0": np.zeros((8, 8))}, ValueError, "'blue-0' holds NaN"),
    ],
)
def test_bad_controls_are_refused(actions, error, message):
    env = fast_env(1)
    env.reset()
    with pytest.raises(error, match=message):
        env.transition_engine.step(actions, {})


def test_a_bad_start_is_refused_and_the_engine_goes_on():
    env = fast_env(1)
    env.reset()
    state = copy.deepcopy(env.state)
    state.cars["orange-0"].physics.position[2] = -500
    with pytest.raises(ValueError, match="agent 'orange-0' is outside the arena"):
        env.set_state(state)
    assert env.step(dict.fromkeys(env.agents, np.array([IDLE])))[0]["orange-0"][54] > 0
    env.state_mutator = FixedTeamSizeMutator()
    with pytest.raises(ValueError, match="the position of the ball must be an array"):
        env.reset()


def in_both_engines(edit, steps):
    """The last states of blue boosting straight ahead from (0, -1500)."""
    last = []
    for engine in (RocketSimEngine(), sim.RocketSimEngine()):
        env = fast_env(1, transition_engine=engine)
        env.reset()
        car = env.state.cars["blue-0"]
        car.physics.position[:2], car.physics.euler_angles, car.boost_amount = (
            (0, -1500),
            np.array([0, np.pi / 2, 0]),
            100,
        )
        env.state.cars["orange-0"].physics.position[:2] = 3000, 0
        edit(env.state.ball, car.physics)
        env.set_state(env.state)
        for _ in range(steps):
            env.step({"blue-0": np.array([STRAIGHT_BOOST]), "orange-0": np.array([IDLE])})
        last.append(env.state)
    return last


@pytest.mark.parametrize(("spin", "expected"), [(0, 800), (1, 476)])
def test_a_ball_at_rest_hovers_as_in_rlgyms_engine(spin, expected):
    def lift(ball, car):
        ball.position[2], ball.angular_velocity[2] = 800, spin

    assert [state.ball.position[2] for state in in_both_engines(lift, 15)] == pytest.approx([expected] * 2, abs=2)


def test_a_resting_ball_is_hit_as_in_rlgyms_engine():
    ours, theirs = (state.ball.linear_velocity for state in in_both_engines(lambda ball, car: None, 24))
    assert theirs[1] > 2000
    np.testing.assert_allclose(ours, theirs, atol=100)


def test_supersonic_time_counts_as_in_rlgyms_engine():
    def speed_up(ball, car):
        ball.position[0], car.linear_velocity[1] = 1000, 2300

    times = [state.cars["blue-0"].supersonic_time for state in in_both_engines(speed_up, 15)]
    assert times == pytest.approx([1, 1], abs=0.02)


def at_each_tick(field, blue, orange, ticks, controls=(0,) * 8):
    """A field of the blue car in our engine and in RLGym's. Each car is a position, a velocity and angles."""
    values = []
    for engine in (RocketSimEngine(), sim.RocketSimEngine()):
        state = engine.create_base_state()
        MutatorSequence(FixedTeamSizeMutator(1, 1), KickoffMutator()).apply(state, {})
        for body, own in zip((car.physics for car in state.cars.values()), (blue, orange), strict=True):
            body.position, body.linear_velocity, body.euler_angles = np.float32(own)
        engine.set_state(state, {})
        states = [engine.step(dict.fromkeys(state.cars, np.array([controls])), {}) for _ in range(ticks)]
        values.append([getattr(own.cars["blue-0"], field) for own in states])
    return values


def driving(y, speed, z=17, yaw=np.pi / 2, roll=0):
    return (1500, y, z), (0, speed, 0), (0, yaw, roll)


@pytest.mark.parametrize(
    ("blue", "orange", "expected"),
    [
        (driving(-400, 2290), driving(0, 0), 30),
        (driving(-300, 1200), driving(0, 0), 30),
        (driving(-200, 900, z=600, yaw=0), driving(0, 0, z=600), 0),
    ],
    ids=["demolition", "bump", "sideways"],
)
def test_a_victim_is_named_for_as_long_as_in_rlgyms_engine(blue, orange, expected):
    ticks = [own.count("orange-0") for own in at_each_tick("bump_victim_id", blue, orange, 70)]
    assert ticks == pytest.approx([expected] * 2, abs=1)


def test_a_wrecks_supersonic_time_stands_still_as_in_rlgyms_engine():
    ours, theirs = at_each_tick("supersonic_time", driving(-400, 2290), driving(400, -2290, yaw=-np.pi / 2), 60)
    assert 0 < ours[-1] == pytest.approx(theirs[-1], abs=0.02)


@pytest.mark.parametrize("roll", [0.5, -0.5])
def test_the_wheels_are_in_the_order_of_rlgyms_engine(roll):
    flags = at_each_tick("wheels_with_contact", driving(0, 0, z=70, roll=roll), driving(2000, 0), 60)
    ours, theirs = (next(wheels for wheels in own if sum(wheels) == 2) for own in flags)
    assert ours == theirs


def test_a_copy_of_an_env_plays_on_by_itself():
    env = fast_env()
    play(env, 5)
    other = copy.deepcopy(env)
    other.step(dict.fromkeys(other.agents, np.array([IDLE])))
    assert (env.state.tick_count, other.state.tick_count) == (40, 48)


def test_a_jump_is_timed_from_take_off_as_in_rlgyms_engine():
    def jump_times(engine):
        state = engine.create_base_state()
        MutatorSequence(FixedTeamSizeMutator(1, 0), KickoffMutator()).apply(state, {})
        engine.set_state(state, {})
        presses = [0] * 4 + [1] * 2 + [0] * 8
        steps = ({"blue-0": np.tile([0, 0, 0, 0, 0, press, 0, 0], (8, 1))} for press in presses)
        return [engine.step(controls, {}).cars["blue-0"].jump_time for controls in steps]

    theirs = jump_times(sim.RocketSimEngine())
    assert theirs[-1] > 0.6
    assert jump_times(RocketSimEngine()) == pytest.approx(theirs, abs=0.01)
