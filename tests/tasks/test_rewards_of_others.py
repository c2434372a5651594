"""Our terms against rlgym-tools' classes, GigaLearn's formulas and RocketSim's event tracker, on arranged play."""

import math
from collections import Counter

import numpy as np
import pytest
from rlgym.rocket_league.sim import RocketSimEngine
from rlgym_tools.rocket_league.reward_functions.advanced_touch_reward import AdvancedTouchReward
from rlgym_tools.rocket_league.reward_functions.aerial_distance_reward import AerialDistanceReward
from rlgym_tools.rocket_league.reward_functions.ball_travel_reward import BallTravelReward
from rlgym_tools.rocket_league.reward_functions.boost_change_reward import BoostChangeReward
from rlgym_tools.rocket_league.reward_functions.boost_keep_reward import BoostKeepReward
from rlgym_tools.rocket_league.reward_functions.demo_reward import DemoReward
from rlgym_tools.rocket_league.reward_functions.distribute_rewards_wrapper import DistributeRewardsWrapper
from rlgym_tools.rocket_league.reward_functions.episode_end_reward import EpisodeEndReward
from rlgym_tools.rocket_league.reward_functions.flip_reset_reward import FlipResetReward
from rlgym_tools.rocket_league.reward_functions.goal_prob_reward import GoalViewReward
from rlgym_tools.rocket_league.reward_functions.velocity_player_to_ball_reward import (
    DotQuotientVPBReward,
    TrajectoryComparisonVPBReward,
    VelocityPlayerToBallReward,
)
from rlgym_tools.rocket_league.reward_functions.wavedash_reward import WavedashReward

from examples.custom_rewards import PerCarReward
from rlgym_sb3 import _core, load_task
from rlgym_sb3.tasks import rewards
from rlgym_sb3.tasks.reward_conversion.stock import sharing_of, stock_terms
from tests.sample_play import sample_play

norm = np.linalg.norm


def assert_same(terms, function, team_size=2):
    play = sample_play(team_size)
    theirs = play.paid_by_function(function, {})
    assert np.count_nonzero(theirs) >= 5
    np.testing.assert_allclose(sum(map(play.paid_by_term, terms)), theirs, rtol=1e-5, atol=2e-6)


@pytest.mark.parametrize(
    "function",
    [
        AdvancedTouchReward(0.3, 2),
        AdvancedTouchReward(use_touch_count=False),
        AerialDistanceReward(0.5, 2, 3, 1 / 3000),
        AerialDistanceReward(car_distance_weight=0, ball_distance_weight=0),
        BallTravelReward(1, 2, 3, -4, 5, 6, -7),
        BallTravelReward(1, 2, 3, -4, 5, 6, -7, do_integral=True, distance_normalization=1e-7),
        BoostChangeReward(2, 0.5),
        BoostChangeReward(activation_fn=lambda boost: 1 + boost / 50),
        BoostKeepReward(3, lambda boost: math.sqrt(boost)),
        DemoReward(2, 3, 5),
        EpisodeEndReward(-2),
        FlipResetReward(2, 0),
        FlipResetReward(0, 3),
        VelocityPlayerToBallReward(include_negative_values=False),
        WavedashReward(scale_by_acceleration=False),
    ],
    ids=lambda function: type(function).__name__,
)
def test_a_class_of_rlgym_tools_has_terms_that_pay_the_same(function):
    assert_same(stock_terms(function, 8), function)


@pytest.mark.parametrize(
    ("term", "function"),
    [
        (rewards.Wavedash(), WavedashReward()),
        (rewards.FlipReset(), FlipResetReward()),
        (rewards.AerialDistance(), AerialDistanceReward()),
        (rewards.GoalProbability(gamma=0.99), GoalViewReward(0.99)),
    ],
    ids=lambda own: type(own).__name__,
)
def test_a_terms_defaults_are_those_of_rlgym_tools(term, function):
    assert stock_terms(function, 8) == [term]
    assert_same([term], function, team_size=1)


@pytest.mark.parametrize("function", [DotQuotientVPBReward(), TrajectoryComparisonVPBReward()])
def test_the_other_measures_of_speed_to_the_ball_agree_but_for_rounding(function):
    """Both divide by what can be nearly 0, in single precision."""
    play, [term] = sample_play(), stock_terms(function, 8)
    theirs, ours = play.paid_by_function(function, {}), play.paid_by_term(term)
    assert np.isclose(ours, theirs, rtol=1e-4, atol=1e-6).mean() > 0.99
    np.testing.assert_allclose(ours, theirs, rtol=0.02, atol=1e-3)


@pytest.mark.parametrize(
    "settings",
    [{}, {"selflessness": 0.2, "selfishness": 1, "team_coef": 0.7}, {"selflessness": 0.3, "agg_method": sum}],
)
def test_any_distribution_of_rlgym_tools_is_a_terms_sharing(settings):
    wrapper = DistributeRewardsWrapper(AdvancedTouchReward(use_touch_count=False), **settings)
    assert_same([rewards.Touch(**sharing_of(wrapper, [(2, 2)]))], wrapper)


class Formula(PerCarReward):
    def __init__(self, formula):
        self.formula = formula

    def reward(self, car, state):
        [agent] = (agent for agent, own in state.cars.items() if own is car)
        return self.formula(car, self.previous.cars[agent], state.ball, self.previous.ball, state)


def strong_touch(car, _, ball, before, state):
    kick = norm(ball.linear_velocity - before.linear_velocity)
    return min(1, kick / 2777.78) if car.ball_touches and kick >= 555.56 else 0


def touch_acceleration(car, _, ball, before, state):
    now, then = (min(1, norm(own.linear_velocity) * 9 / 250 / 110) for own in (ball, before))
    return max(now - then, 0) if car.ball_touches else 0


def towards_its_own_net(car, _, ball, before, state):
    offset = np.array([0, 6000 if car.is_orange else -6000, 642.775 / 2]) - ball.position
    return offset @ ball.linear_velocity / norm(offset) / 6000


def goal(car, _, ball, before, state):
    return state.goal_scored * (1 if state.scoring_team == car.team_num else -0.25)


GIGALEARN = {
    rewards.TouchStrength(min_speed=555.56, full_speed=2777.78): strong_touch,
    rewards.TouchAcceleration(): touch_acceleration,
    rewards.BallToGoal(target_y=-6000): towards_its_own_net,
    rewards.Goal(concede=-0.25): goal,
    rewards.Speed(while_demolished=True): lambda car, *_: norm(car.physics.linear_velocity) / 2300,
    rewards.Wavedash(scale_by_acceleration=False): lambda car, before, *_: (
        car.on_ground and before.is_flipping and not before.on_ground
    ),
    rewards.Demolished(): lambda car, before, *_: car.is_demoed and not before.is_demoed,
}


@pytest.mark.parametrize("term", GIGALEARN, ids=lambda term: term.label())
def test_a_term_pays_by_gigalearns_formula(term):
    assert_same([term], Formula(GIGALEARN[term]), team_size=1)


EVENTS = {
    "scorer": rewards.Scorer(),
    "assist": rewards.Assist(),
    "shot": rewards.Shot(rule="rocketsim", seconds=2),
    "shot_pass": rewards.ShotPass(),
    "save": rewards.Save(rule="rocketsim", seconds=2),
    "bump": rewards.Bump(),
    "bumped": rewards.Bumped(),
}


def events_in(engine, episode):
    """How often each car had each event, according to RocketSim's callbacks and according to our terms."""
    theirs, ours, in_this_step = Counter(), Counter(), set()

    def note(**cars):
        in_this_step.update((event, engine._agent_ids[car.id]) for event, car in cars.items() if car is not None)

    def note_bump(bumper, victim, **_):
        if bumper.team != victim.team:
            note(bump=bumper, bumped=victim)

    engine._arena.set_goal_event_callback(lambda shooter, passer, **_: note(scorer=shooter, assist=passer))
    engine._arena.set_shot_event_callback(lambda shooter, passer, **_: note(shot=shooter, shot_pass=passer))
    engine._arena.set_save_event_callback(lambda saver, **_: note(save=saver))
    engine._arena.set_car_bump_callback(note_bump)
    states = [engine.set_state(_core.game_state_of(episode.records[0], episode.agents), {})]
    for controls in episode.controls:
        if not states[-1].goal_scored:
            states.append(engine.step(dict(zip(episode.agents, controls[:, None].repeat(8, axis=1), strict=True)), {}))
            theirs.update(in_this_step)
            in_this_step.clear()
    for event, term in EVENTS.items():
        twin = term.to_rlgym()
        twin.reset(episode.agents, states[0], {})
        for state in states[1:]:
            ours.update(
                (event, car) for car, paid in twin.get_rewards(episode.agents, state, {}, {}, {}).items() if paid
            )
    return theirs, ours


def test_game_events_are_those_of_rocketsims_tracker():
    """A state names one victim for each car, so a few bumps are missed where a car hits two others in one step."""
    engine, agreed, disputed = RocketSimEngine(), Counter(), Counter()
    for play in (sample_play(1), sample_play(2)):
        for episode in (own for own in play.episodes if own.scenario in ("attack", "ram") and len(own.records) < 50):
            theirs, ours = events_in(engine, episode)
            agreed.update(event for event, _ in (theirs & ours).elements())
            disputed.update(event for event, _ in ((theirs - ours) + (ours - theirs)).elements())
    for event in EVENTS:
        assert agreed[event] >= 3, event
        assert disputed[event] <= (agreed[event] // 10 if event.startswith("bump") else 0), (event, agreed, disputed)


def test_gigalearns_example_is_a_task_with_no_python_whose_every_term_pays():
    task = load_task("examples/gigalearn_bot.yml")
    assert (task.action_delay, [part.label() for part in task.observation], len(task.rewards)) == (7, ["advanced"], 10)
    for label, term in task.rewards.items():
        assert term.hook(label) is None
        assert sample_play().paid_by_term(term).any()
