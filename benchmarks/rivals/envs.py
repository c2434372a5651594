"""Each job's Python env. rlgym-learn's interpreter imports this too, so it needs only RLGym."""

import random
import time
from pathlib import Path
from typing import Any

import numpy as np
from rlgym.api import DoneCondition, RewardFunction, RLGym, StateMutator
from rlgym.rocket_league.api import GameState
from rlgym.rocket_league.common_values import CAR_MAX_SPEED
from rlgym.rocket_league.done_conditions import AnyCondition
from rlgym.rocket_league.state_mutators import MutatorSequence

from benchmarks.rivals.jobs import Job
from benchmarks.rivals.tallies import Tally
from examples import quickstart_env

RESET_SECONDS = 0.05
MEAN_DECISIONS_AN_EPISODE = 300


def build_env(job: Job, with_drop_ins: bool = False) -> RLGym:
    env = quickstart_env.build_env(job.team_size)
    if job.env == "slow_resets":
        env.state_mutator = MutatorSequence(env.state_mutator, SlowStart())
        env.truncation_cond = AnyCondition(env.truncation_cond, RandomEnd())
    elif job.env == "shaped":
        assert job.tally_folder is not None
        env.reward_fn = TalliedChase(Tally(Path(job.tally_folder)))
    if with_drop_ins:
        from rlgym_sb3 import drop_ins

        env.transition_engine = drop_ins.RocketSimEngine()
        env.obs_builder = drop_ins.DefaultObs(zero_padding=job.team_size)
    return env


def sample_observation(job: Job) -> Any:
    return quickstart_env.build_env(job.team_size).reset()["blue-0"]


class SlowStart(StateMutator):  # type: ignore[misc]
    """Computes, as a search through replays would. A sleep would hand its core to another process."""

    def apply(self, state: GameState, shared_info: dict[str, Any]) -> None:
        end = time.thread_time() + RESET_SECONDS
        while time.thread_time() < end:
            sum(range(1000))


class RandomEnd(DoneCondition):  # type: ignore[misc]
    """Timeouts alone would have all matches reset in the same step, which would flatter those that wait for all."""

    def reset(self, agents: list[str], initial_state: GameState, shared_info: dict[str, Any]) -> None:
        pass

    def is_done(self, agents: list[str], state: GameState, shared_info: dict[str, Any]) -> dict[str, bool]:
        return dict.fromkeys(agents, random.random() < 1 / MEAN_DECISIONS_AN_EPISODE)


class TalliedChase(RewardFunction):  # type: ignore[misc]
    """1 for a touch, up to 0.1 for speed towards the ball, and up to 0.02 for facing it."""

    def __init__(self, tally: Tally) -> None:
        self._tally = tally

    def reset(self, agents: list[str], initial_state: GameState, shared_info: dict[str, Any]) -> None:
        pass

    def get_rewards(self, agents: list[str], state: GameState, *_: Any) -> dict[str, float]:
        rewards = {}
        for agent in agents:
            car = state.cars[agent]
            offset = state.ball.position - car.physics.position
            to_ball = offset / np.sqrt(offset @ offset)
            has_touched = bool(car.ball_touches)
            closing = to_ball @ car.physics.linear_velocity / CAR_MAX_SPEED
            rewards[agent] = float(has_touched + 0.1 * closing + 0.02 * (to_ball @ car.physics.forward))
            self._tally.add(rewards[agent], has_touched)
        return rewards
