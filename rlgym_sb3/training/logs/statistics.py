"""Measures a training's speed and play from each line of the log to the next."""

import time
from typing import NamedTuple

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.envs.rlgym_vec_env import GameTotals, RLGymVecEnv
from rlgym_sb3.training.logs.keys import COLLECTED_KEY, OVERALL_KEY, REGULAR_KEY, is_stub
from rlgym_sb3.training.logs.logger import RunLogger


class PlayTotals(NamedTuple):
    """One env's, since its training began."""

    totals: Array
    """As in `GameTotals`."""
    last_success: Array


class StatisticsCallback(BaseCallback):
    def __init__(self, log: RunLogger) -> None:
        super().__init__()
        self.elsewhere: list[PlayTotals] = []
        """That of the other ranks."""
        self._log = log
        self._last_line_time: float | None = None
        self._rollout_start: float | None = None
        self._seconds_collecting = 0.0
        self._steps_last_measured = 0
        self._has_ended_a_rollout = False
        """Since the last line that had figures."""

    def play(self) -> PlayTotals:
        return PlayTotals(np.subtract(self._game_totals(), self._totals_at_start), self._last_success)

    def _on_training_start(self) -> None:
        self._steps_before, self._totals_at_start = self.model.num_timesteps, self._game_totals()
        self._totals_before = np.zeros(len(self._totals_at_start))
        self._last_success = np.full(self.training_env.num_envs, np.nan)
        self._log.before_each_line = self._record

    def _on_rollout_start(self) -> None:
        self._rollout_start = time.perf_counter()

    def _on_step(self) -> bool:
        for row in np.flatnonzero(self.locals["dones"]):
            self._last_success[row] = self.locals["infos"][row].get("is_success", np.nan)
        return True

    def _on_rollout_end(self) -> None:
        self._count_time()
        self._rollout_start, self._has_ended_a_rollout = None, True

    def _count_time(self) -> None:
        if self._rollout_start is not None:
            now = time.perf_counter()
            self._seconds_collecting += now - self._rollout_start
            self._rollout_start = now

    def _game_totals(self) -> GameTotals:
        env = self.training_env.unwrapped
        return env.game_totals() if isinstance(env, RLGymVecEnv) else GameTotals(0, 0, 0)

    def _record(self) -> None:
        if (steps := self.model.num_timesteps - self._steps_before) <= 0:
            return
        is_too_short = not self._has_ended_a_rollout or is_stub(steps, self._steps_last_measured)
        if is_too_short and REGULAR_KEY not in self._log.name_to_value:
            return  # The next line's figures cover these steps too.
        self._count_time()
        now, record, plays = time.perf_counter(), self._log.record, [self.play(), *self.elsewhere]
        totals = np.sum([play.totals for play in plays], axis=0)
        last_success = np.concatenate([play.last_success for play in plays])
        record(COLLECTED_KEY, steps / self._seconds_collecting)
        if self._last_line_time is not None:  # The first rollout has had no update before it.
            record(OVERALL_KEY, steps / (now - self._last_line_time))
        minutes, touches, goals = (totals - self._totals_before).tolist()
        if minutes:
            record("game/touches_per_minute", touches / minutes)
            record("game/goals_per_minute", goals / minutes)
        # Over each row's latest episode. Those since the last line would mislead, as timeouts come in waves.
        if not np.isnan(last_success).any():
            record("game/success_rate", float(last_success.mean()))
        self._steps_before, self._totals_before = self.model.num_timesteps, totals
        self._last_line_time, self._seconds_collecting = now, 0.0
        self._steps_last_measured, self._has_ended_a_rollout = steps, False
