"""Where a curriculum and the log meet: the scheduled values go in, and a stage's metric must come out."""

import warnings

from rlgym_sb3.common.errors import unknown_name
from rlgym_sb3.common.log_keys import record_latest
from rlgym_sb3.training.curriculum import Curriculum, ScheduledValues
from rlgym_sb3.training.logs.logger import RunLogger

_LINES_BEFORE_A_METRIC_IS_MISSED = 20


class CurriculumLog:
    def __init__(self, curriculum: Curriculum, log: RunLogger) -> None:
        self._curriculum, self._log = curriculum, log
        self._missed: set[str] = set()

    def record(self, values: ScheduledValues) -> None:
        """A hyperparameter is left out if it is the same number for the whole run."""
        if has_stages := len(self._curriculum.by_stage) > 1:
            self._log.record("curriculum/stage", self._curriculum.progress.stage)
        for key, value in values.hyperparams.items():
            if has_stages or not isinstance(getattr(self._curriculum.settings, key), int | float | None):
                record_latest(self._log, "curriculum", key, value)
        for mix in ScheduledValues._fields[1:]:
            for name, value in getattr(values, mix).items():
                record_latest(self._log, mix if mix != "opponents" else "opponent_shares", name, value)

    def warn_of_missing_metric(self) -> None:
        """A misspelt one would hold the run in its stage for ever."""
        metric, seen = self._curriculum.until and self._curriculum.until.metric, self._log.lines_with
        if not metric or metric in seen or metric in self._missed:
            return
        group = metric.partition("/")[0]
        has_had_its_chance = any(key.startswith(f"{group}/") for key in seen) or group != "eval"
        if has_had_its_chance and max(seen.values(), default=0) >= _LINES_BEFORE_A_METRIC_IS_MISSED:
            self._missed.add(metric)
            warnings.warn(f"stages: the log has an {unknown_name('metric', metric, seen)}", stacklevel=1)
