"""SB3's logger for a run that may be resumed."""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

from stable_baselines3.common.logger import KVWriter, Logger, TensorBoardOutputFormat
from tensorboard.compat.proto.summary_pb2 import Summary
from torch.utils.tensorboard import SummaryWriter

STEPS_KEY = "time/total_timesteps"
MARK_KEY = "run/event"


class Clip(NamedTuple):
    """A GIF, as a value of the log."""

    file: Path
    size: tuple[int, int]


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

    def write(self, key_values: dict[str, Any], key_excluded: dict[str, tuple[str, ...]], step: int = 0) -> None:
        for key, clip in key_values.items():
            if isinstance(clip, Clip):
                # `add_video` would want every frame in memory, only to make a GIF of them.
                image = {"width": clip.size[0], "height": clip.size[1], "encoded_image_string": clip.file.read_bytes()}
                summary = Summary(value=[{"tag": key, "image": image}])
                self.writer._get_file_writer().add_summary(summary, step)  # type: ignore[no-untyped-call]
        super().write(key_values, key_excluded, step)

    def close(self) -> None:
        with suppress(OSError):  # It has been warned of.
            super().close()


def _is_number(value: Any) -> bool:
    return isinstance(value, Real)
