"""Measures each rollout's speed and play, for the logs and the console."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from rlgym_sb3.vec_env.rlgym_vec_env import RLGymVecEnv


class RolloutStatistics(NamedTuple):
    total_steps: int
    collected_speed: float
    """Steps a second while playing: the env and the policy's decisions."""
    overall_speed: float | None
    """Steps a second with the update before this rollout, of which the first rollout has none."""
    touches_a_minute: float | None
    """None, like the goals, where the engine is not Rocket League."""
    goals_a_minute: float | None
    success_rate: float | None
    """Over each row's latest episode. Those of one rollout would mislead, as timeouts come in waves."""


_LOG_KEYS = {
    "collected_speed": "time/collected_steps_per_second",
    "overall_speed": "time/overall_steps_per_second",
    "touches_a_minute": "game/touches_per_minute",
    "goals_a_minute": "game/goals_per_minute",
    "success_rate": "game/success_rate",
}


class StatisticsCallback(BaseCallback):
    def __init__(self, env: RLGymVecEnv, report: Callable[[RolloutStatistics], None]) -> None:
        super().__init__()
        self._env = env
        self._report = report
        self._last_end: float | None = None
        self._last_success = np.full(env.num_envs, np.nan)

    def _on_rollout_start(self) -> None:
        self._start = time.perf_counter()
        self._steps_before = self.model.num_timesteps
        self._totals_before = self._env.game_totals()

    def _on_step(self) -> bool:
        for row in np.flatnonzero(self.locals["dones"]):
            self._last_success[row] = self.locals["infos"][row].get("is_success", np.nan)
        return True

    def _on_rollout_end(self) -> None:
        now, steps = time.perf_counter(), self.model.num_timesteps - self._steps_before
        minutes, touches, goals = (a - b for a, b in zip(self._env.game_totals(), self._totals_before, strict=True))
        statistics = RolloutStatistics(
            total_steps=self.model.num_timesteps,
            collected_speed=steps / (now - self._start),
            overall_speed=None if self._last_end is None else steps / (now - self._last_end),
            touches_a_minute=touches / minutes if minutes else None,
            goals_a_minute=goals / minutes if minutes else None,
            success_rate=None if np.isnan(self._last_success).any() else float(self._last_success.mean()),
        )
        self._last_end = now
        for name, key in _LOG_KEYS.items():
            if (value := getattr(statistics, name)) is not None:
                self.logger.record(key, value)
        self._report(statistics)
