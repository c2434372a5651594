"""Converts two envs with no hook written, and compares what each task pays with what its env does, on other play.

The first is that of RLGym's "Training an Agent" tutorial, whose three reward classes are the user's own. The second
has every reward of rlgym-tools that is a function of play.
"""

import argparse
import time
from collections.abc import Hashable
from typing import Any

import numpy as np
from rlgym.api import RewardFunction, RLGym
from rlgym.rocket_league import common_values as game
from rlgym.rocket_league.api import Car, GameState
from rlgym.rocket_league.obs_builders import DefaultObs
from rlgym.rocket_league.reward_functions import CombinedReward, GoalReward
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
from rlgym_tools.rocket_league.reward_functions.velocity_player_to_ball_reward import VelocityPlayerToBallReward
from rlgym_tools.rocket_league.reward_functions.wavedash_reward import WavedashReward

from benchmarks.measuring import Target, judge
from examples.quickstart_env import build_env
from rlgym_sb3 import Task, check_hook
from rlgym_sb3.tasks.from_rlgym import convert_env


class OfEachCar(RewardFunction):  # type: ignore[misc]
    def reset(self, agents: list[Hashable], initial_state: GameState, shared_info: dict[str, Any]) -> None:
        pass

    def get_rewards(self, agents: list[Hashable], state: GameState, *flags_and_info: Any) -> dict[Hashable, float]:
        return {agent: self.earned(state.cars[agent], state) for agent in agents}

    def earned(self, car: Car, state: GameState) -> float:
        raise NotImplementedError


def speed_towards(body: Any, target: Any) -> float:
    offset = target - body.position
    return max(float(body.linear_velocity @ offset / np.linalg.norm(offset)), 0.0)


class InAirReward(OfEachCar):
    def earned(self, car: Car, state: GameState) -> float:
        return 0.0 if car.on_ground else 1.0


class SpeedTowardBallReward(OfEachCar):
    def earned(self, car: Car, state: GameState) -> float:
        return speed_towards(car.physics, state.ball.position) / float(game.CAR_MAX_SPEED)


class VelocityBallToGoalReward(OfEachCar):
    def earned(self, car: Car, state: GameState) -> float:
        back_of_the_net = np.array([0, -game.BACK_NET_Y if car.is_orange else game.BACK_NET_Y, 0])
        return speed_towards(state.ball, back_of_the_net) / float(game.BALL_MAX_SPEED)


def tutorial_env() -> RLGym:
    env = build_env()
    env.reward_fn = CombinedReward(
        (InAirReward(), 0.002), (SpeedTowardBallReward(), 0.01), (VelocityBallToGoalReward(), 0.1), (GoalReward(), 10)
    )
    scales = 1 / np.array([game.SIDE_WALL_X, game.BACK_NET_Y, game.CEILING_Z])
    env.obs_builder = DefaultObs(zero_padding=None, pos_coef=scales, ang_vel_coef=1 / game.CAR_MAX_ANG_VEL)
    return env


def tools_env() -> RLGym:
    env = build_env(team_size=2)
    shared = CombinedReward(
        (GoalViewReward(0.995), 5),
        (BallTravelReward(self_to_tm8_weight=1, self_to_opp_weight=-1, self_to_opp_goal_weight=2), 2),
        (DemoReward(bump_acceleration_reward=0.5), 3),
        BoostChangeReward(lose_weight=0.8),
    )
    env.reward_fn = CombinedReward(
        (GoalReward(), 10),
        DistributeRewardsWrapper(shared, selflessness=0.3, team_coef=0.6),
        (AdvancedTouchReward(0.05, 2), 1),
        (AerialDistanceReward(), 2),
        (BoostKeepReward(), 0.1),
        EpisodeEndReward(-0.5),
        (FlipResetReward(), 5),
        VelocityPlayerToBallReward(include_negative_values=False),
        WavedashReward(),
    )
    return env


def largest_difference(task: Task, env: RLGym, steps: int) -> float:
    eventful = task.replace(starts=["kickoff", "random", "shot", "save", "aerial"], ends=["goal", {"timeout": 8}])
    return check_hook(task.rewards, env.reward_fn, eventful, steps=steps).largest_difference


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--steps", type=int, default=600, help="of each of the 13 matches in which the two are compared"
    )
    steps, targets = parser.parse_args().steps, []
    for build in (tutorial_env, tools_env):
        began = time.perf_counter()
        conversion = convert_env(Task, env := build(), {}, {})
        print(f"{build.__name__} converted in {time.perf_counter() - began:.1f} s")
        print(*(f"  {converted.describe()}" for converted in conversion.rewards), sep="\n")
        difference = 1e6 * largest_difference(Task(**conversion.settings), env, steps)
        targets.append(Target(f"{build.__name__}: the largest difference in pay, in millionths", difference, "<=", 10))
    judge(*targets)


if __name__ == "__main__":
    main()
