"""A training script of RLGym v1's time, ported. docs/guides/migrating.md says what became of each old part.

python -m examples.v1_port
"""

from collections.abc import Hashable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from rlgym.api import RLGym
from rlgym.rocket_league.action_parsers import RepeatAction
from rlgym.rocket_league.api import GameState
from rlgym.rocket_league.common_values import BACK_WALL_Y, TICKS_PER_SECOND
from rlgym.rocket_league.done_conditions import GoalCondition, TimeoutCondition
from rlgym.rocket_league.obs_builders import DefaultObs
from rlgym.rocket_league.reward_functions import CombinedReward, GoalReward, TouchReward
from rlgym.rocket_league.sim import RocketSimEngine
from rlgym.rocket_league.state_mutators import FixedTeamSizeMutator, KickoffMutator, MutatorSequence
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.common.vec_env import VecCheckNan, VecMonitor, VecNormalize

from rlgym_sb3 import OpponentsCallback, RLGymVecEnv, save_agent
from rlgym_sb3.twins.actions import ContinuousAction

TICK_SKIP = 8
HALF_LIFE_SECONDS = 7
GAMMA = 0.5 ** (TICK_SKIP / TICKS_PER_SECOND / HALF_LIFE_SECONDS)
# A new policy's actions lie near 0. A gain puts full throttle and full lock within its reach.
GAIN = 1.5


def build_match(seconds: float, touch_weight: float) -> RLGym:
    return RLGym(
        state_mutator=MutatorSequence(FixedTeamSizeMutator(1, 1), KickoffMutator()),
        obs_builder=DefaultObs(zero_padding=1),
        action_parser=RepeatAction(ContinuousAction(GAIN), repeats=TICK_SKIP),
        reward_fn=CombinedReward((GoalReward(), 10.0), (TouchReward(), touch_weight)),
        termination_cond=GoalCondition(),
        truncation_cond=TimeoutCondition(seconds),
        transition_engine=RocketSimEngine(),
    )


def terrier(agent: Hashable, state: GameState) -> NDArray[np.float64]:
    """Lines up behind where the ball will be, and falls back to its own goal once the ball is behind it."""
    car = state.cars[agent]
    body, ball = (car.inverted_physics, state.inverted_ball) if car.is_orange else (car.physics, state.ball)
    target = ball.position + 0.3 * ball.linear_velocity
    to_goal = np.array([0, BACK_WALL_Y, 0]) - target
    target -= to_goal / np.linalg.norm(to_goal) * np.linalg.norm(target - body.position) / 3
    if body.position[1] > ball.position[1] + 300:
        target = np.array([0, -BACK_WALL_Y, 0])
    way = target - body.position
    bearing = np.arctan2(way @ body.right, way @ body.forward)
    return np.array([1, np.clip(4 * bearing, -1, 1), 0, 0, 0, 0, abs(bearing) < 0.2, abs(bearing) > 2])


# Seven matches have 14 cars. The bot drives two of them, which leaves 12 rows.
MATCHES = [
    (partial(build_match, seconds=10, touch_weight=1.0), None),
    (partial(build_match, seconds=20, touch_weight=0.5), None),
    (partial(build_match, seconds=30, touch_weight=0.5), None),
    (partial(build_match, seconds=60, touch_weight=0.1), None),
    (partial(build_match, seconds=120, touch_weight=0.0), None),
    (partial(build_match, seconds=30, touch_weight=0.5), terrier),
    (partial(build_match, seconds=60, touch_weight=0.1), terrier),
]


def main(
    folder: Path = Path("logs/v1_port"), steps: int = 3_000_000, save_every: int = 600_000, n_steps: int = 2000
) -> PPO:
    """Train for `steps`, and then for as many again at a lower learning rate."""
    factories, opponents = zip(*MATCHES, strict=True)
    with RLGymVecEnv(factories, opponents=opponents) as matches:
        monitored = VecMonitor(VecCheckNan(matches, raise_exception=True))
        model = PPO(
            "MlpPolicy",
            VecNormalize(monitored, gamma=GAMMA),
            learning_rate=1e-4,
            n_steps=n_steps,
            batch_size=n_steps * matches.num_envs // 4,
            n_epochs=3,
            gamma=GAMMA,
            policy_kwargs={"net_arch": [256, 256], "activation_fn": torch.nn.Mish},
            verbose=1,
        )
        # SB3 counts this interval in steps of the whole env, each of which is a step for every row.
        checkpoints = CheckpointCallback(save_every // matches.num_envs, str(folder), save_vecnormalize=True)
        model.learn(steps, [checkpoints, OpponentsCallback()])

        # Another day: go on from the last checkpoint, which is a model and its normalisation.
        last = max(int(file.stem.split("_")[2]) for file in folder.glob("rl_model_*_steps.zip"))
        env = VecNormalize.load(str(folder / f"rl_model_vecnormalize_{last}_steps.pkl"), monitored)
        model = PPO.load(folder / f"rl_model_{last}_steps.zip", env, learning_rate=2e-5)
        model.learn(steps, [checkpoints, OpponentsCallback()], reset_num_timesteps=False)

        # For load_agent, and for `rlgym-sb3 evaluate logs/v1_port/final.agent`.
        save_agent(model, folder / "final.agent")
    return model


if __name__ == "__main__":
    main()
