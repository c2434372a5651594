"""The terms that pay what a reward class of RLGym or of rlgym-tools does.

Classes are matched exactly, since a subclass may do anything. Those of rlgym-tools go by name, as it is optional.
"""

import math
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from rlgym.rocket_league.common_values import BACK_WALL_Y, BALL_MAX_SPEED, CEILING_Z, TICKS_PER_SECOND
from rlgym.rocket_league.reward_functions import GoalReward, TouchReward

from rlgym_sb3.game.team_sizes import TeamSize
from rlgym_sb3.tasks import rewards
from rlgym_sb3.tasks.conversion import tool_name
from rlgym_sb3.tasks.rewards import Reward

LARGEST_KICK = 2 * BALL_MAX_SPEED
"""As the `full_speed` of `touch_strength`, it leaves the term without a cap."""

_MEASURES = {
    "VelocityPlayerToBallReward": "velocity",
    "DotQuotientVPBReward": "dot_quotient",
    "TrajectoryComparisonVPBReward": "trajectory",
}


class NoEquivalentError(Exception):
    """Its text says why no term does the same."""


def stock_terms(function: Any, tick_skip: int) -> list[Reward] | None:
    """None if its class is not a stock one."""
    terms = _terms(function, tick_skip)
    return terms and [term for term in terms if term.weight]


def _terms(function: Any, tick_skip: int) -> list[Reward] | None:
    if type(function) in (GoalReward, TouchReward):
        return [rewards.Goal() if type(function) is GoalReward else rewards.Touch()]
    match name := tool_name(function):
        case "AdvancedTouchReward":
            strength = function.acceleration_reward * LARGEST_KICK / BALL_MAX_SPEED
            return [
                rewards.Touch(weight=function.touch_reward, count_contacts=bool(function.use_touch_count)),
                rewards.TouchStrength(weight=strength, full_speed=LARGEST_KICK),
            ]
        case "AerialDistanceReward":
            return [_aerial_distance(function)]
        case "BallTravelReward":
            return [_ball_travel(function)]
        case "BoostChangeReward":
            scale, exponent = _as_a_power(lambda boost: function.activation_fn(boost) - function.activation_fn(0.0))
            return [
                rewards.BoostPickup(weight=scale * function.gain_weight, exponent=exponent, pads_only=False),
                rewards.BoostSpent(weight=-scale * function.lose_weight, exponent=exponent, while_demolished=True),
            ]
        case "BoostKeepReward":
            scale, exponent = _as_a_power(function.activation_fn)
            weight = scale * function.reward_per_tick * tick_skip
            return [rewards.BoostKept(weight=weight, exponent=exponent, while_demolished=True)]
        case "DemoReward":
            return [
                rewards.Demolition(weight=function.attacker_reward, any_team=True),
                rewards.Demolished(weight=-function.victim_punishment, per_attacker=True),
                rewards.BumpStrength(weight=function.bump_acceleration_reward),
            ]
        case "EpisodeEndReward":
            return [rewards.EpisodeEnd(weight=function.reward)]
        case "FlipResetReward":
            return [rewards.FlipReset(obtain_flip=function.obtain_flip_weight, hit_ball=function.hit_ball_weight)]
        case "GoalViewReward":
            return [rewards.GoalProbability(gamma=function.gamma)]
        case "WavedashReward":
            return [rewards.Wavedash(scale_by_acceleration=bool(function.scale_by_acceleration))]
        case "StackReward":
            raise NoEquivalentError("it pays a vector, and a task pays one number")
        case "AutoRewardNormalizer":
            raise NoEquivalentError("it depends on earlier episodes; VecNormalize does the same job")
    if name not in _MEASURES:
        return None
    settings: dict[str, Any] = {"measure": _MEASURES[name], "allow_negative": bool(function.include_negative_values)}
    return [rewards.SpeedToBall(weight=tick_skip / TICKS_PER_SECOND, while_demolished=True, **settings)]


def sharing_of(wrapper: Any, team_sizes: Collection[TeamSize]) -> dict[str, Any]:
    """The weight and the sharing of a term that is paid as by rlgym-tools' `DistributeRewardsWrapper`."""
    samples = [[2.0], [1.0, 8.0], [-1.0, 2.0, 11.0], [3.0, 0.0, 0.0, -70.0, 0.5]]
    aggregates, sizes = [wrapper.agg_method(sample) for sample in samples], {n for pair in team_sizes for n in pair}
    if np.allclose(aggregates, [np.mean(sample) for sample in samples]):
        cars = 1
    elif np.allclose(aggregates, [sum(sample) for sample in samples]) and len(sizes) == 1:
        [cars] = sizes
    else:
        raise NoEquivalentError("its agg_method is neither a mean nor a sum over teams of one size")
    shared = cars * wrapper.selflessness
    weight = wrapper.team_coef * (wrapper.selfishness + shared)
    if min(wrapper.selfishness, shared) < 0 or weight == 0 or wrapper.opp_coef / weight < 0:
        raise NoEquivalentError("it shares in a way that zero_sum and team_spirit cannot")
    return {
        "weight": weight,
        "team_spirit": shared / (wrapper.selfishness + shared),
        "zero_sum": wrapper.opp_coef != 0,
        "opponent_scale": round(cars * wrapper.opp_coef / weight, 12) or 1,
    }


def _aerial_distance(function: Any) -> Reward:
    return rewards.AerialDistance(
        weight=function.distance_normalization * BACK_WALL_Y,
        touch_height=function.touch_height_weight,
        car_distance=function.car_distance_weight,
        ball_distance=function.ball_distance_weight,
    )


def _ball_travel(function: Any) -> Reward:
    unit = BACK_WALL_Y * CEILING_Z / 2 if function.do_integral else 2 * BACK_WALL_Y
    return rewards.BallTravel(
        weight=function.normalization_factor * unit,
        self_to_self=function.self_to_self_weight,
        self_to_teammate=function.self_to_tm8_weight,
        teammate_to_self=function.tm8_to_self_weight,
        self_to_opponent=function.self_to_opp_weight,
        opponent_to_self=function.opp_to_self_weight,
        self_to_goal=function.self_to_opp_goal_weight,
        self_to_own_goal=function.self_to_own_goal_weight,
        integral=bool(function.do_integral),
    )


def _as_a_power(activation: Callable[[float], float]) -> tuple[float, float]:
    """The scale and the exponent with which it is a power of the share of a full tank."""
    shares = np.linspace(0, 1, 1001)
    values = np.array([activation(100 * share) for share in shares.tolist()], float)
    half, full = values[500], values[-1]
    if 0 < half < full:
        exponent = round(math.log2(full / half), 9)
        if np.allclose(values, full * shares**exponent, rtol=1e-6, atol=1e-9 * full):
            return float(full), exponent
    raise NoEquivalentError("its activation_fn is not a power of the boost")
