"""What each reward pays, worked out apart from the Rust on states that are set by hand or come from play."""

import copy

import numpy as np
import pytest
from rlgym.rocket_league.common_values import BOOST_LOCATIONS

from examples.quickstart_env import build_env
from rlgym_sb3 import Task, check_hook
from rlgym_sb3.tasks import rewards
from rlgym_sb3.tasks.parameters import with_parameters
from tests.playing import IDLE, chase, same_action
from tests.real_play import ALL_STARTS

GOAL = np.array([0, 5120, 321.3875])


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def dot(first, second):
    return np.sum(first * second, axis=-1)


def kick(state):
    return state.mirrored.ball.linear_velocity - state.previous.mirrored.ball.linear_velocity


def touched(state):
    return state.cars.ball_touches > 0


def to_ball(state):
    return unit(state.ball.position[:, None] - state.cars.position)


def to_goal(state):
    return unit(GOAL - state.mirrored.ball.position)


def whole(state):
    return ~state.cars.is_demoed


FORMULAS = {
    rewards.Concede(): lambda s: s.scoring_team[:, None] == 1 - s.cars.team_num,
    rewards.TouchStrength(full_speed=900): lambda s: touched(s) * np.minimum(np.linalg.norm(kick(s), axis=-1) / 900, 1),
    rewards.GoalDirectedTouch(full_speed=900): lambda s: touched(s) * np.clip(dot(kick(s), to_goal(s)) / 900, -1, 1),
    rewards.AerialTouch(min_height=120): lambda s: (
        (touched(s) & ~s.cars.on_ground & (s.ball.position[:, 2:] >= 120)) * s.ball.position[:, 2:] / 2044
    ),
    rewards.SpeedToBall(allow_negative=False): lambda s: (
        whole(s) * np.maximum(dot(s.cars.linear_velocity, to_ball(s)), 0) / 2300
    ),
    rewards.FaceBall(): lambda s: whole(s) * dot(s.cars.forward, to_ball(s)),
    rewards.BallToGoal(): lambda s: dot(s.mirrored.ball.linear_velocity, to_goal(s)) / 6000,
    rewards.InAir(): lambda s: whole(s) & ~s.cars.on_ground,
    rewards.BoostKept(): lambda s: whole(s) * np.sqrt(s.cars.boost_amount / 100),
    rewards.BoostPickup(exponent=1): lambda s: (
        whole(s.previous) * np.maximum(s.cars.boost_amount - s.previous.cars.boost_amount, 0) / 100
    ),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("part", FORMULAS, ids=lambda part: part.label())
def test_a_reward_pays_what_its_reference_says(part):
    task = Task(team_size=2, starts=ALL_STARTS, ends=["goal", {"timeout": 5}])
    assert check_hook(part, rewards.Hook(FORMULAS[part]).to_rlgym(), task, steps=150).largest_difference < 1e-4


def paid_for_a_touch(part, position, before, after):
    env = build_env()
    env.reset()
    previous, state = copy.deepcopy(env.state), env.state
    for own, velocity in ((previous, before), (state, after)):
        own.ball.position[:], own.ball.linear_velocity[:] = position, velocity
    state.cars["blue-0"].ball_touches = 1
    twin = part.to_rlgym()
    twin.reset(env.agents, previous, {})
    return list(twin.get_rewards(env.agents, state, {}, {}, {}).values())


@pytest.mark.parametrize(
    ("y", "before", "after", "shot", "save"),
    [
        (3000, (0, 0, 0), (0, 2000, 0), 1, 0),
        (3000, (0, 1000, 0), (0, 2000, 0), 0, 0),
        (3000, (0, 0, 0), (1500, 2000, 0), 0, 0),
        (-4500, (0, -2000, 0), (2000, 100, 0), 0, 1),
        (-4500, (0, -2000, 0), (100, -1000, 0), 0, 0),
        (-4500, (0, -2000, 0), (0, 4000, 0), 1, 1),
    ],
)
def test_shots_and_saves_are_touches_that_change_where_the_ball_is_going(y, before, after, shot, save):
    assert paid_for_a_touch(rewards.Shot(), (0, y, 93), before, after) == [shot, 0]
    assert paid_for_a_touch(rewards.Save(), (0, y, 93), before, after) == [save, 0]


def test_the_forecast_of_a_shot_mostly_agrees_with_the_physics(make):
    rng, count = np.random.default_rng(0), 400
    positions = rng.uniform((-2000, 1500, 100), (2000, 4000, 500), (count, 3))
    aims = rng.uniform((-1500, 5120, 0), (1500, 5120, 1500), (count, 3))
    velocities = unit(aims - positions) * rng.uniform(1800, 3500, (count, 1))

    def launch(state):
        state.ball.position, state.ball.linear_velocity = positions[state.matches], velocities[state.matches]

    env = make(Task(team_size="1v0", starts=launch, rewards="goal", ends="goal"), count)
    env.reset()
    scored = np.any([env.step(same_action(env, IDLE))[1] for _ in range(45)], axis=0)
    stock, twin = build_env(), rewards.Shot().to_rlgym()
    stock.reset()
    resting, forecast = copy.deepcopy(stock.state), []
    stock.state.cars["blue-0"].ball_touches = 1
    for stock.state.ball.position[:], stock.state.ball.linear_velocity[:] in zip(positions, velocities, strict=True):
        twin.reset(stock.agents, resting, {})
        forecast.append(twin.get_rewards(stock.agents, stock.state, {}, {}, {})["blue-0"])
    assert 0.3 < scored.mean() < 0.7
    assert np.mean(forecast == scored) > 0.95


def test_a_recharging_tank_is_no_pickup(make):
    env = make(Task(rewards="boost_pickup", mutators={"boost_recharge": 30}, tick_skip=60), 1)
    env.reset()
    observations, paid, *_ = env.step([IDLE, IDLE])
    assert (observations[:, 67] > 0.34).all()
    assert not paid.any()


def test_only_the_car_at_the_pad_is_paid_for_it(make):
    def at_each_pad(state):
        state.cars.position[:, 0, :2] = np.array(BOOST_LOCATIONS)[state.matches, :2] + (0, 100)
        state.cars.position[:, 1, 0] = np.where(state.cars.position[:, 0, 0] > 0, -2100, 2100)
        state.cars.position[:, 1, 1] = 0

    env = make(Task(rewards="boost_pickup", starts=at_each_pad, mutators={"boost_recharge": 30}, tick_skip=40), 34)
    env.reset()
    assert (env.step(same_action(env, IDLE))[1].reshape(34, 2) > 0).tolist() == [[True, False]] * 34


def test_a_term_is_stored_as_it_always_was_unless_it_uses_a_later_parameter():
    as_released = {"type": "speed_to_ball", "weight": 1, "zero_sum": False, "team_spirit": 0, "allow_negative": True}
    assert rewards.SpeedToBall().stored() == as_released
    assert rewards.SpeedToBall(opponent_scale=0.5).stored() == {**as_released, "opponent_scale": 0.5}


def test_the_end_of_an_episode_pays_the_cars_that_it_terminates(make):
    def blue_is_done(state):
        return (state.tick_count[:, None] == 16) & state.cars.is_blue & (state.matches[:, None] == 0)

    env = make(Task(rewards="episode_end", ends=[blue_is_done, {"timeout": 0.2}]), 2)
    env.reset()
    steps = [env.step(same_action(env, IDLE)) for _ in range(3)]
    assert [paid.tolist() for _, paid, _, _ in steps] == [[0, 0, 0, 0], [1, 0, 0, 0], [0, 0, 0, 0]]
    assert steps[-1][2].tolist() == [False, False, True, True]


def in_the_air_with_the_ball(state):
    """Blue touches the ball at once, and then falls beside it. Orange is on the ground."""
    state.cars.position[:, 0], state.cars.linear_velocity[:, 0] = (0, 0, 1000), (0, 0, 100)
    state.ball.position, state.ball.linear_velocity = (0, 0, 1133), (0, 0, -1)


def test_an_air_dribble_lasts_from_a_touch_until_the_car_is_low(make):
    env = make(Task(rewards={"air_dribble": {"min_height": 600}}, starts=in_the_air_with_the_ball), 1)
    env.reset()
    paid, heights = zip(
        *((env.step([IDLE, IDLE])[1], env.get_attr("state")[0].cars["blue-0"].physics.position[2]) for _ in range(25)),
        strict=True,
    )
    assert np.array(paid).tolist() == [[height >= 600, 0] for height in heights]
    assert heights[-1] < 600 < heights[10]


def test_a_match_remembers_through_a_change_of_weights_and_not_through_a_state_that_is_set(make):
    env = make(Task(rewards="air_dribble", starts=in_the_air_with_the_ball), 2)
    env.reset()
    for _ in range(5):
        env.step(same_action(env, IDLE))
    env.set_reward_weights({"air_dribble": 3})
    env.env_method("set_state", env.get_attr("state", 2)[0], indices=2)
    assert env.step(same_action(env, IDLE))[1].tolist() == [3, 0, 0, 0]


def test_only_the_first_touch_after_each_kickoff_earns(make):
    env = make(
        Task(team_size="1v0", rewards=["kickoff", "touch"], starts={"kickoff": {"shift": 300}}, ends=[]), 8, seed=0
    )
    observations, rng, awaits_a_touch, totals = env.reset(), np.random.default_rng(0), np.ones(8, bool), np.zeros(2)
    for _ in range(400):
        observations = env.step(chase(observations, rng, 0))[0]
        terms = env.reward_terms()
        assert terms["kickoff"].tolist() == (terms["touch"] * awaits_a_touch).tolist()
        awaits_a_touch = awaits_a_touch & (terms["touch"] == 0) | [own.goal_scored for own in env.get_attr("state")]
        totals += terms["kickoff"].sum(), terms["touch"].sum()
    assert 8 < totals[0] < totals[1]


def test_a_later_parameter_can_follow_a_schedule_from_its_default():
    changed = with_parameters(Task(), {"rewards.goal.concede": -0.5, "rewards.touch.opponent_scale": 2})
    assert (changed.rewards["goal"].concede, changed.rewards["touch"].opponent_scale) == (-0.5, 2)
