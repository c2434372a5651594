"""SB3's logger for a run that may be resumed."""

import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

from stable_baselines3.common.logger import KVWriter, Logger

from rlgym_sb3.common.credentials import masked
from rlgym_sb3.training.logs.keys import MARK_KEY, STEPS_KEY


class Clip(NamedTuple):
    """A GIF, as a value of the log."""

    file: Path
    size: tuple[int, int]


class RunLogger(Logger):
    """Each line has the step count, so that what a resume has undone can be taken out."""

    def __init__(self, folder: os.PathLike[str], outputs: Sequence[KVWriter]) -> None:
        super().__init__(None, list(outputs))
        self._folder: os.PathLike[str] | str | None = folder
        self.before_each_line: Callable[[], None] = lambda: None
        self.lines_with: Counter[str] = Counter()
        self._news: dict[str, float] = {}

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
            numbers: dict[str, Any] = {
                key: value for key, value in self.name_to_value.items() if isinstance(value, Real)
            }
            self.lines_with.update(numbers.keys())
            self._news |= numbers
            for output in self.output_formats:
                with waiting_for_room():
                    output.write(self.name_to_value, self.name_to_excluded, step)
            for figures in (self.name_to_value, self.name_to_count, self.name_to_excluded):
                figures.clear()

    def take_news(self) -> dict[str, float]:
        """The latest of each figure that has been logged since the last call."""
        news, self._news = self._news, {}
        return news


@contextmanager
def waiting_for_room() -> Iterator[None]:
    """Around a write whose lines wait for the next one."""
    try:
        yield
    except OSError as error:  # A full disk, or on Windows a spreadsheet that has the file open.
        warnings.warn(f"A log cannot be written for now: {error.strerror}", stacklevel=1)


@contextmanager
def last_try(log: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        warnings.warn(f"The last lines of {log} could not be written: {error.strerror}", stacklevel=1)
