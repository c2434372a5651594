"""SB3's logger for a run that may be resumed, with each of its outputs."""

import os
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from numbers import Real
from pathlib import Path
from typing import Any

from stable_baselines3.common.logger import KVWriter, Logger

from rlgym_sb3.common.credentials import masked
from rlgym_sb3.common.errors import UsageError, unknown_name
from rlgym_sb3.training.logs.console import TrainingConsole
from rlgym_sb3.training.logs.csv_logs import CsvLog, set_aside_episodes_after
from rlgym_sb3.training.logs.log_files import MARK_KEY, STEPS_KEY, waiting_for_room
from rlgym_sb3.training.logs.tensorboard_log import TensorBoardFolder, TensorBoardLog
from rlgym_sb3.training.logs.wandb_log import WandbLog
from rlgym_sb3.training.runs.folder import RunFolder
from rlgym_sb3.training.runs.run_config import RunConfig

Means = dict[str, tuple[float, int, tuple[str, ...]]]
"""By key: a mean, its samples, and the outputs that leave it out."""

_LINES_BEFORE_A_METRIC_IS_MISSED = 20


class RunLogger(Logger):
    """Each line has the step count, so that what a resume has undone can be taken out."""

    def __init__(self, folder: os.PathLike[str], outputs: Sequence[KVWriter]) -> None:
        super().__init__(None, list(outputs))
        self._folder: os.PathLike[str] | str | None = folder
        self.before_each_line: Callable[[], None] = lambda: None
        self._lines_with: Counter[str] = Counter()
        self._latest: dict[str, Any] = {}
        self._missed: set[str] = set()

    @property
    def dir(self) -> str | None:
        """Where the run is now, as it may be renamed while it trains."""
        return None if self._folder is None else os.fspath(self._folder)

    @dir.setter
    def dir(self, folder: str | None) -> None:
        self._folder = folder

    def dump(self, step: int = 0) -> None:
        self.before_each_line()
        if self.name_to_value:
            self.record(STEPS_KEY, step, exclude="tensorboard")
            if MARK_KEY in self.name_to_value:
                self.name_to_value[MARK_KEY] = masked(self.name_to_value[MARK_KEY])
            numbers = {key: value for key, value in self.name_to_value.items() if isinstance(value, Real)}
            self._lines_with.update(numbers.keys())
            self._latest |= numbers
            for output in self.output_formats:
                with waiting_for_room():
                    output.write(self.name_to_value, self.name_to_excluded, step)
            self._clear()

    def take_latest(self) -> dict[str, float]:
        """The latest of each figure that has been logged since the last call."""
        latest, self._latest = self._latest, {}
        return latest

    def warn_if_never_logged(self, metric: str) -> None:
        """A misspelt one would hold the run in its stage for ever."""
        if metric in (seen := self._lines_with) or metric in self._missed:
            return
        has_had_its_chance = not metric.startswith("eval/") or any(key.startswith("eval/") for key in seen)
        if has_had_its_chance and max(seen.values(), default=0) >= _LINES_BEFORE_A_METRIC_IS_MISSED:
            self._missed.add(metric)
            warnings.warn(f"stages: the log has an {unknown_name('metric', metric, seen)}", stacklevel=1)

    def take_means(self) -> Means:
        """What `record_mean` has gathered, for another rank's `add_means`. It empties the log."""
        means = {key: (self.name_to_value[key], n, self.name_to_excluded[key]) for key, n in self.name_to_count.items()}
        self._clear()
        return means

    def add_means(self, means: Means) -> None:
        for key, (value, samples, excluded) in means.items():
            self.name_to_count[key] += samples
            self.name_to_value[key] += (value - self.name_to_value[key]) * samples / self.name_to_count[key]
            self.name_to_excluded[key] = excluded

    def _clear(self) -> None:
        for figures in (self.name_to_value, self.name_to_count, self.name_to_excluded):
            figures.clear()


def open_log(config: RunConfig, folder: RunFolder, console: TrainingConsole, stack: ExitStack) -> RunLogger:
    """Goes on from the config's step count, and sets aside the rows that come after it.

    :param stack: Closes the outputs.
    """
    settings, aside = config.settings, folder.aside
    board: os.PathLike[str] = folder
    if settings.tensorboard_log:
        root = Path(config.record.working_folder, Path(settings.tensorboard_log).expanduser())
        board = TensorBoardFolder(root, folder, config)
    outputs: list[KVWriter] = [stack.enter_context(closing(console))]
    try:
        set_aside_episodes_after(config.steps, Path(folder), aside, console.say)
        outputs.append(stack.enter_context(closing(CsvLog(folder, config.steps, aside, console.say))))
        outputs.append(stack.enter_context(closing(TensorBoardLog(board, config.steps))))
    except OSError as error:
        raise UsageError(f"cannot write the logs in {error.filename or Path(folder)}: {error.strerror}") from None
    if settings.track:
        facts = {key: getattr(config.record, key) for key in ("algo", "env", "seed", "versions")} | settings.stored()
        wandb = WandbLog(folder, config.record.tracking_id, facts, settings.wandb)
        outputs.append(stack.enter_context(closing(wandb)))
    return RunLogger(folder, outputs)
