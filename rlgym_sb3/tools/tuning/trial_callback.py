"""Holds a trial to its budget, and evaluates it along the way."""

import math
import time
import warnings
from collections.abc import Callable
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import LinearSchedule

from rlgym_sb3.common.errors import TrainingError, UsageError, unknown_name
from rlgym_sb3.tools.tuning.objective import PLAYED, Objective, TrialEvaluation
from rlgym_sb3.tools.tuning.trial_evaluator import LogReader, TrialEvaluator, TrialScore
from rlgym_sb3.training.checkpoints.checkpoint import require_finite
from rlgym_sb3.training.config.algorithm_settings import QLearningSettings
from rlgym_sb3.training.config.values import MOST_STEPS
from rlgym_sb3.training.runs.run_config import RunConfig


class TrialEvalCallback(BaseCallback):
    """:param report: Returns whether the trial goes on."""

    def __init__(
        self,
        plan: RunConfig,
        goal: Objective,
        evaluator: TrialEvaluator,
        report: Callable[[TrialEvaluation], bool],
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        super().__init__()
        self.is_over = False
        """False at the end if something else has stopped the training."""
        self._settings, self._first_step, self._seed = plan.settings, plan.steps, plan.record.seed
        self._goal, self._evaluator, self._report, self._clock = goal, evaluator, report, clock
        self._log = None if goal.objective in PLAYED else LogReader(goal.objective)
        self._began: float | None = None
        """Moved on by each evaluation's time."""
        self._rollout_end: float | None = None
        self._update_seconds = 0.0
        # A target may be met before the first mark, which then needs an earlier point to draw a line from.
        self._next = 0 if goal.target is not None and self._log is None else 1
        self._has_warned = False
        if goal.unit == "seconds":
            plan.projected_end = self._projected_end

    def _on_training_start(self) -> None:
        if self._began is None:  # A stage that changes the rows starts again.
            self._began = self._clock()
            self.logger.output_formats.extend([self._log] if self._log else [])

    def _on_rollout_start(self) -> None:
        if self._rollout_end is not None:
            self._update_seconds = self._seconds() - self._rollout_end
        if self._goal.unit == "seconds":
            self._stretch_to(self._projected_end(self.model.num_timesteps))
        spent = self._seconds() if self._goal.unit == "seconds" else self._steps()
        number = math.floor(spent * self._goal.n_evaluations / self._goal.budget)
        if self._next <= number < self._goal.n_evaluations and not self.is_over:
            self._evaluate(number)

    def _on_step(self) -> bool:
        return not (self.is_over or self._is_out_of_time())

    def _on_rollout_end(self) -> None:
        self._rollout_end = self._seconds()

    def _on_training_end(self) -> None:
        if not self.is_over and (self._is_out_of_time() or self._steps() >= self._settings.n_timesteps):
            self._evaluate(self._goal.n_evaluations)
            self.is_over = True

    def _steps(self) -> int:
        return self.model.num_timesteps - self._first_step

    def _seconds(self) -> float:
        return 0.0 if self._began is None else self._clock() - self._began

    def _is_out_of_time(self) -> bool:
        """An update that would end past the budget is not begun, or slow settings would be given more."""
        return self._goal.unit == "seconds" and self._seconds() + self._update_seconds >= self._goal.budget

    def _projected_end(self, steps: int) -> float:
        done, seconds = steps - self._first_step, self._seconds()
        return self._first_step + done * self._goal.budget / seconds if done and seconds else MOST_STEPS

    def _stretch_to(self, end: float) -> None:
        """Exploration and the correction of prioritised replay follow the model's own idea of the end."""
        model: Any = self.model
        model._total_timesteps = total = max(math.ceil(end), 1)
        if isinstance(settings := self._settings, QLearningSettings) and settings.exploration_steps:
            rates = (settings.exploration_initial_eps, settings.exploration_final_eps)
            model.exploration_schedule = LinearSchedule(*rates, settings.exploration_steps / total)

    def _evaluate(self, number: int) -> None:
        seconds, self._next = self._seconds(), number + 1
        require_finite(self.model)
        if score := self._read(number):
            if not math.isfinite(score.objective + score.tie_break):
                raise TrainingError(f"after {self._steps():,} steps, {self._goal.objective} was not a finite number")
            evaluation = TrialEvaluation(number=number, steps=self._steps(), seconds=seconds, **score._asdict())
            self.is_over = not self._report(evaluation)
        self._began = self._clock() - seconds

    def _read(self, number: int) -> TrialScore | None:
        if self._log is None:
            return self._evaluator.read(self._goal.objective, self.model, (self._seed, number))
        self.logger.dump(self.model.num_timesteps)
        if (score := self._log.read()) is None:
            unknown = unknown_name("key", self._goal.objective, self._log.keys_seen)
            if number == self._goal.n_evaluations:
                raise UsageError(f"--objective: in the trial's log, {unknown}")
            if not self._has_warned and number * 3 >= self._goal.n_evaluations:
                self._has_warned = True
                warnings.warn(f"--objective: in the trial's log so far, {unknown}", stacklevel=1)
        return score
