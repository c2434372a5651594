"""Sets a model's and an env's values before each rollout."""

import math
import warnings
from collections.abc import Callable
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import LinearSchedule

from rlgym_sb3.common.errors import unknown_name
from rlgym_sb3.common.log_keys import record_latest
from rlgym_sb3.envs.rlgym_vec_env import RLGymVecEnv
from rlgym_sb3.training.config.algorithm_settings import OffPolicySettings, QLearningSettings
from rlgym_sb3.training.curriculum import Curriculum, ScheduledValues
from rlgym_sb3.training.logs.logger import RunLogger
from rlgym_sb3.training.setup import Setup

# Telling the workers costs about a step, and an off-policy rollout may be no longer.
_STEPS_OF_A_ROW_BETWEEN_UPDATES = 8
_LINES_BEFORE_A_METRIC_IS_MISSED = 20


class OutdatedSetup(Exception):  # noqa: N818
    """Leaves `learn()` between two rollouts, as a callback's False cannot."""


class ScheduleCallback(BaseCallback):
    def __init__(self, setup: Setup, curriculum: Curriculum, log: RunLogger, mark: Callable[[str], None]) -> None:
        super().__init__()
        self._setup = setup
        self._curriculum = curriculum
        self._log = log
        self._mark = mark
        self._updated_at = -math.inf
        self._updates_owed = 0.0
        self._missed: set[str] = set()

    def _on_training_start(self) -> None:
        model: Any = self.model
        self._last_rollout_start = model.num_timesteps
        model._update_current_progress_remaining(model.num_timesteps, model._total_timesteps)
        if isinstance(settings := self._curriculum.settings, QLearningSettings):
            (start, end), floor = self._curriculum.exploration_span(), settings.exploration_final_eps
            # SB3's line begins at step 0, so it is drawn back to there.
            top = floor + (settings.exploration_initial_eps - floor) * (end / (end - start) if end > start else 1)
            model.exploration_fraction = end / model._total_timesteps
            model.exploration_schedule = LinearSchedule(top, floor, model.exploration_fraction)
            model.exploration_rate = model.exploration_schedule(model._current_progress_remaining)

    def _on_rollout_start(self) -> None:
        steps, settings = self.model.num_timesteps, self._curriculum.settings
        is_off_policy = isinstance(settings, OffPolicySettings)
        is_due = steps - self._updated_at >= _STEPS_OF_A_ROW_BETWEEN_UPDATES * self.training_env.num_envs
        if is_due or not is_off_policy:
            self._look_for_metric()
            if self._curriculum.advance(steps, self._log.take_news()):
                self._mark(f"Now in {self._curriculum.stage_title}")
                is_due = True
            values = self._curriculum.values(steps)
            if self._setup.is_outdated_by(values):
                raise OutdatedSetup
            self._setup.set_hyperparams(values)
            if is_due:
                self._setup.update_env(values)
                self._updated_at = steps
            self._record(values)
        if isinstance(settings := self._curriculum.settings, OffPolicySettings):
            self._set_gradient_steps(settings)

    def _on_step(self) -> bool:
        return True

    def _set_gradient_steps(self, settings: OffPolicySettings) -> None:
        model: Any = self.model
        rows, (period, unit) = self.training_env.num_envs, model.train_freq
        if settings.update_ratio is None:
            # SB3's one update for a step of all rows together would leave hundreds of rows almost untrained.
            usual = rows if isinstance(self._setup.env, RLGymVecEnv) and unit.value == "step" else 1
            model.gradient_steps = usual if settings.gradient_steps is None else settings.gradient_steps
        else:
            # How long a rollout of whole episodes will be is not known, so the last one stands in for it.
            steps = period * rows if unit.value == "step" else model.num_timesteps - self._last_rollout_start
            self._updates_owed += settings.update_ratio * steps
            self._last_rollout_start = model.num_timesteps
            model.gradient_steps, self._updates_owed = int(self._updates_owed), self._updates_owed % 1
        # After a resume, a buffer that was not saved fills again, and with the policy's actions, not random ones.
        buffer = model.replay_buffer
        is_refilling = not buffer.full and (buffer.pos + period) * rows < settings.learning_starts
        if is_refilling and model.num_timesteps >= settings.learning_starts:
            model.gradient_steps = 0

    def _record(self, values: ScheduledValues) -> None:
        settings = self._curriculum.settings
        if len(self._curriculum.by_stage) > 1:
            self.logger.record("curriculum/stage", self._curriculum.progress.stage)
        for key, value in values.hyperparams.items():
            if isinstance(getattr(settings, key), str | dict) or len(self._curriculum.by_stage) > 1:
                record_latest(self.logger, "curriculum", key, value)
        for mix in ScheduledValues._fields[1:]:
            for name, value in getattr(values, mix).items():
                record_latest(self.logger, mix if mix != "opponents" else "opponent_shares", name, value)

    def _look_for_metric(self) -> None:
        """A misspelt one would hold the run in its stage for ever."""
        metric, seen = self._curriculum.until and self._curriculum.until.metric, self._log.lines_with
        if not metric or metric in seen or metric in self._missed:
            return
        group = metric.partition("/")[0]
        has_had_its_chance = any(key.startswith(f"{group}/") for key in seen) or group != "eval"
        if has_had_its_chance and max(seen.values(), default=0) >= _LINES_BEFORE_A_METRIC_IS_MISSED:
            self._missed.add(metric)
            warnings.warn(f"stages: the log has an {unknown_name('metric', metric, seen)}", stacklevel=1)
