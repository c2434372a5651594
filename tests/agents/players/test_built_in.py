import copy
import random

import numpy as np
import pytest
from rlgym.rocket_league.action_parsers import LookupTableAction
from rlgym.rocket_league.sim import RocketSimEngine
from rlgym.rocket_league.state_mutators import FixedTeamSizeMutator, KickoffMutator, MutatorSequence

from rlgym_sb3 import RLGymVecEnv, Task, drop_ins
from rlgym_sb3.agents.players.built_in import BuiltInBot
from tests import real_play

THROTTLE, STEER, PITCH, YAW, ROLL, JUMP, BOOST, HANDBRAKE = range(8)
SHAPES = [(blue, orange) for blue in range(6) for orange in range(6) if blue + orange]


@pytest.fixture(scope="module")
def states():
    return real_play.states()[::6]


def controls_in(states, name, seed=None):
    bot = BuiltInBot(name, seed)
    return np.array([bot(agent, state) for state in states for agent in state.cars])


def starts(start, count, team_size):
    with RLGymVecEnv(Task(starts=start, team_size=team_size), count, seed=0) as env:
        env.reset()
        return [env.get_attr("state", env.rows_of(match)[0])[0] for match in range(count)]


def kickoff(engine, blue, orange):
    state = engine.create_base_state()
    MutatorSequence(FixedTeamSizeMutator(blue, orange), KickoffMutator()).apply(state, {})
    return state


@pytest.fixture
def seeded_kickoffs():
    before = random.getstate()
    random.seed(0)
    yield
    random.setstate(before)


def play(engine, state, seconds, blue, orange=None):
    """The states until a goal, or until the time is up."""
    history = [engine.set_state(copy.deepcopy(state), {})]
    bots = BuiltInBot(blue), BuiltInBot(orange or blue)
    while len(history) <= 15 * seconds and not (state := history[-1]).goal_scored:
        controls = {agent: np.tile(bots[car.team_num](agent, state), (8, 1)) for agent, car in state.cars.items()}
        history.append(engine.step(controls, {}))
    return history


def blue_lead(history):
    return int(np.sign(history[-1].ball.position[1])) if history[-1].goal_scored else 0


def flat(vector):
    return complex(*vector[:2])


def chasers_target(car, ball):
    return flat(ball.position)


def strikers_target(car, ball):
    gap = abs(flat(ball.position - car.physics.position))
    meeting = flat(ball.position) + flat(ball.linear_velocity) * min(0.7, gap * 0.00035)
    goal = -5120j if car.is_orange else 5120j
    spot = meeting + np.median([90, gap / 2.5, 1200]) * np.exp(1j * np.angle(meeting - goal))
    return complex(np.clip(spot.real, -3900, 3900), np.clip(spot.imag, -4900, 4900))


def bearing(car, target):
    way = target - flat(car.physics.position)
    ahead, right = np.array([way.real, way.imag, 0]) @ car.physics.rotation_mtx[:, :2]
    return np.angle(complex(ahead, right))


@pytest.mark.parametrize(("name", "target"), [("chaser", chasers_target), ("striker", strikers_target)])
def test_a_simple_bot_heads_for_its_target_on_either_team(states, name, target):
    bearings = np.array([bearing(car, target(car, state.ball)) for state in states for car in state.cars.values()])
    expected = np.zeros((len(bearings), 8))
    expected[:, THROTTLE], expected[:, STEER] = 1, np.clip(3 * bearings, -1, 1)
    expected[:, BOOST], expected[:, HANDBRAKE] = abs(bearings) < 0.3, abs(bearings) > 1.8
    assert expected[:, [BOOST, HANDBRAKE]].any(axis=0).all()
    np.testing.assert_allclose(controls_in(states, name), expected, atol=1e-3)


def test_idle_does_nothing(states):
    np.testing.assert_array_equal(controls_in(states[::10], "idle"), 0)


def test_random_draws_every_lookup_action_and_nothing_else(states):
    assert set(map(tuple, controls_in(states, "random", 0))) == set(map(tuple, LookupTableAction.make_lookup_table()))


def test_random_repeats_under_a_seed(states):
    first, again, other = (controls_in(states[:10], "random", seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert (first != other).any()


@pytest.mark.parametrize("seed", [0, None])
def test_random_leaves_the_global_streams_alone(states, seed):
    before = random.getstate(), np.random.get_state()
    controls_in(states[:10], "random", seed)
    np.testing.assert_equal((random.getstate(), np.random.get_state()), before)


def with_sides_swapped(state):
    swapped = copy.deepcopy(state)
    swapped.ball, swapped.boost_pad_timers = state.ball.inverted(), state.boost_pad_timers[::-1].copy()
    for car in swapped.cars.values():
        car.team_num, car.physics = 1 - car.team_num, car.physics.inverted()
    return swapped


def test_sweeper_plays_the_same_for_either_team(states):
    controls = controls_in(states, "sweeper")
    assert (controls.std(axis=0) > 0.05).all()
    np.testing.assert_allclose(controls_in(map(with_sides_swapped, states), "sweeper"), controls, atol=1e-4)


def scramble(state, rng):
    """Puts the bodies anywhere, or all at rest on one spot, where no direction leads from one to another."""
    shared_spot = rng.choice([(0, 0, 93), (0, 5120, 93), (0, -5120, 17)]) if rng.random() < 0.25 else None
    for body in (state.ball, *(car.physics for car in state.cars.values())):
        is_moving = shared_spot is None
        spot = rng.uniform((-3500, -4400, 17), (3500, 4400, rng.choice([100, 2000])))
        body.position = spot if is_moving else shared_spot.astype(float)
        body.linear_velocity = rng.normal(size=3) * rng.choice([0, 1000, 1e5]) * is_moving
        body.angular_velocity = rng.normal(size=3) * 3 * is_moving
        body.euler_angles = rng.uniform(-np.pi, np.pi, 3) if rng.random() < 0.5 else rng.integers(4, size=3) * np.pi / 2
    for car in state.cars.values():
        car.on_ground, car.has_jumped, car.has_flipped, car.is_holding_jump = (rng.random(4) < 0.5).tolist()
        car.boost_amount, car.demo_respawn_timer = rng.choice([0.0, 100.0]), rng.choice([0.0, 0.0, 0.0, 2.0])
    state.config.gravity = rng.choice([1.0, 1.0, 0.0, -1.0, 100.0])
    return state


@pytest.mark.parametrize("shape", SHAPES, ids="{0[0]}v{0[1]}".format)
@pytest.mark.usefixtures("seeded_kickoffs")
def test_sweepers_controls_are_in_range_in_any_state(shape):
    engine, rng = drop_ins.RocketSimEngine(), np.random.default_rng(shape)
    controls = controls_in([scramble(kickoff(engine, *shape), rng) for _ in range(30)], "sweeper")
    assert (abs(controls) <= 1).all()
    assert np.isin(controls[:, JUMP:], (0, 1)).all()


def test_sweeper_saves_far_more_shots_than_striker():
    engine, shots = drop_ins.RocketSimEngine(), starts("save", 60, "1v0")
    sweeper, striker = (
        np.mean([blue_lead(play(engine, shot, 5, name)) >= 0 for shot in shots]) for name in ("sweeper", "striker")
    )
    assert sweeper > max(0.8, striker + 0.3)


def test_sweeper_scores_alone():
    engine = drop_ins.RocketSimEngine()
    assert np.mean([blue_lead(play(engine, state, 30, "sweeper")) for state in starts("random", 20, "1v0")]) >= 0.7


@pytest.mark.parametrize("size", [2, 3, 5])
def test_a_team_of_sweepers_leaves_the_ball_to_one(size):
    engine = drop_ins.RocketSimEngine()
    played = [state for start in starts("random", 3, f"{size}v0") for state in play(engine, start, 15, "sweeper")]
    gaps = np.sort([[abs(flat(c.physics.position - s.ball.position)) for c in s.cars.values()] for s in played])
    nearest, second = (gaps[:, :2] < 800).mean(axis=0)
    assert second < nearest / 4


@pytest.mark.usefixtures("seeded_kickoffs")
def test_sweeper_beats_striker_in_rlgyms_own_engine():
    engine, rng, lead = RocketSimEngine(), np.random.default_rng(0), 0
    for _ in range(20):
        state = kickoff(engine, 1, 1)
        # Two deterministic bots would otherwise have only five games.
        state.ball.position[:2] += rng.uniform(-200, 200, 2)
        lead += blue_lead(play(engine, state, 60, "sweeper", "striker"))
        lead -= blue_lead(play(engine, state, 60, "striker", "sweeper"))
    assert lead >= 20
