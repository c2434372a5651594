"""SB3's logger for a run that may be resumed."""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import Any

from stable_baselines3.common.logger import KVWriter, Logger, TensorBoardOutputFormat
from torch.utils.tensorboard import SummaryWriter

STEPS_KEY = "time/total_timesteps"
MARK_KEY = "run/event"


class RunLogger(Logger):
    """Each line has the step count, so that what a resume has undone can be taken out."""

    def __init__(self, folder: Path, outputs: Sequence[KVWriter]) -> None:
        super().__init__(str(folder), list(outputs))
        self.before_each_line: Callable[[], None] = lambda: None
        self.lines_with: Counter[str] = Counter()
        self._news: dict[str, float] = {}

    def dump(self, step: int = 0) -> None:
        self.before_each_line()
        if self.name_to_value:
            self.record(STEPS_KEY, step, exclude="tensorboard")
            numbers: dict[str, Any] = {key: own for key, own in self.name_to_value.items() if _is_number(own)}
            self.lines_with.update(numbers.keys())
            self._news |= numbers
            for output in self.output_formats:
                try:
                    output.write(self.name_to_value, self.name_to_excluded, step)
                except OSError as error:  # A full disk, or on Windows a spreadsheet that has the file open.
                    warnings.warn(f"A log cannot be written for now: {error.strerror}", stacklevel=1)
            for figures in (self.name_to_value, self.name_to_count, self.name_to_excluded):
                figures.clear()

    def take_news(self) -> dict[str, float]:
        """The latest of each figure that has been logged since the last call."""
        news, self._news = self._news, {}
        return news


class TensorBoardLog(TensorBoardOutputFormat):
    """TensorBoard hides what earlier files have after `steps`."""

    def __init__(self, folder: Path, steps: int) -> None:
        self.writer = SummaryWriter(str(folder), purge_step=steps + 1 if any(folder.glob("events.out.*")) else None)
        self._is_closed = False

    def close(self) -> None:
        with suppress(OSError):  # It has been warned of.
            super().close()


def _is_number(value: Any) -> bool:
    return isinstance(value, Real)
