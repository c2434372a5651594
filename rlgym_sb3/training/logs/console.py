"""What a training shows while it runs."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from numbers import Real
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn, TimeRemainingColumn
from rich.table import Column
from stable_baselines3.common.logger import KVWriter

from rlgym_sb3.algorithms.distillation import distill
from rlgym_sb3.common.printable import printable
from rlgym_sb3.training.logs.console_table import Section, evaluation_sections, table, training_sections
from rlgym_sb3.training.logs.log_files import COLLECTED_KEY, waiting_for_room

_SECONDS_BETWEEN_TABLES = 10.0
# Without a terminal, the output is likely to be a file that grows for weeks.
_MOST_SECONDS_BETWEEN_TABLES = 300.0
_SHARE_OF_THE_TIME_BETWEEN_TABLES = 0.1
_SECONDS_WITH_EVERY_EVALUATION = 3600.0


class TrainingConsole(KVWriter):
    """Tables of the latest figures, above a progress bar that moves wherever there is a terminal."""

    def __init__(self, is_quiet: bool = False) -> None:
        # Paths and names are the user's text, not rich's markup.
        self._console = Console(markup=False, emoji=False, highlight=False, quiet=is_quiet)
        self._progress: Progress | None = None
        self._steps, self._end = 0, math.inf
        self._status = ""
        self._started_at = time.monotonic()
        self._table_at = self._evaluation_at = self._distillation_at = -math.inf
        self._shown: dict[str, float] = {}
        self._unshown: dict[str, float] = {}
        """Gathered over lines, as an update's losses go into whichever line comes next."""
        self._unshown_evaluation: tuple[int, list[Section]] | None = None

    def open_bar(self, steps: int, end: float) -> None:
        self._steps, self._end = steps, end
        # Where room is short, rich would end a column with an ellipsis, which some code pages lack.
        text, share, elapsed, left = (Column(no_wrap=True, overflow="crop") for _ in range(4))
        self._progress = Progress(
            BarColumn(),
            TaskProgressColumn(table_column=share),
            TextColumn("{task.description}", markup=False, table_column=text),
            TimeElapsedColumn(elapsed),
            TimeRemainingColumn(table_column=left),
            console=self._console,
            refresh_per_second=2,
            speed_estimate_period=300,
        )
        self._bar = self._progress.add_task(self._count(), total=None if end == math.inf else end, completed=steps)
        self._progress.start()

    def say(self, text: str) -> None:
        lines = (printable(line, self._console.encoding) for line in text.split("\n"))
        self._console.print("\n".join(lines), soft_wrap=True)

    @contextmanager
    def status(self, text: str) -> Iterator[None]:
        """Says that an evaluation is running: beside the bar on a terminal, and as a line elsewhere."""
        try:
            self._show_status(text)
            yield
        finally:
            self._show_status("")

    def write(self, key_values: dict[str, Any], key_excluded: dict[str, tuple[str, ...]], step: int = 0) -> None:
        self._steps = max(self._steps, step)
        self._update_bar()
        figures = {key: float(value) for key, value in key_values.items() if isinstance(value, Real)}
        self._unshown |= figures
        evaluation = evaluation_sections(figures)
        # The last table waits for the last update's losses, and comes before the last evaluation.
        if step >= self._end:
            if evaluation:
                self._show_table(is_last=True)
        elif COLLECTED_KEY in figures and self._is_due(self._table_at):
            self._show_table()
        if evaluation:
            self._unshown_evaluation = step, evaluation
            if self._is_evaluation_due():
                self._show_evaluation()

    def report_distillation(self, progress: distill.DistillationProgress, total: int) -> None:
        if progress.steps >= total or self._is_due(self._distillation_at):
            figures = f"agreement: {progress.agreement:.0%} | loss: {progress.loss:.3g}"
            figures += f" | explained variance: {progress.explained_variance:.2f}"
            self.say(f"Distilling: {progress.steps:,} of {total:,} steps | {figures}")
            self._distillation_at = time.monotonic()

    def close(self) -> None:
        self._show_table(is_last=True)
        self._show_evaluation()
        progress, self._progress = self._progress, None
        if progress is not None:
            progress.stop()

    def _count(self) -> str:
        return f"{self._steps:,} steps" if self._end == math.inf else f"{self._steps:,} of {self._end:,} steps"

    def _show_status(self, text: str) -> None:
        self._status = printable(text, self._console.encoding)
        with waiting_for_room():  # The output may be a file on a full disk, which must not cost the evaluation.
            if self._progress is not None and self._console.is_interactive:
                self._update_bar(at_once=True)
            elif text and self._is_evaluation_due():
                self.say(text)

    def _update_bar(self, at_once: bool = False) -> None:
        if self._progress is not None:
            # The status takes the place of the count, since 80 columns have no room for both.
            text = self._status or self._count()
            self._progress.update(self._bar, completed=self._steps, description=text, refresh=at_once)

    def _is_due(self, last_shown_at: float) -> bool:
        now = time.monotonic()
        share = 0 if self._console.is_terminal else _SHARE_OF_THE_TIME_BETWEEN_TABLES
        gap = min(max(share * (now - self._started_at), _SECONDS_BETWEEN_TABLES), _MOST_SECONDS_BETWEEN_TABLES)
        return now - last_shown_at >= gap

    def _is_evaluation_due(self) -> bool:
        is_early = time.monotonic() - self._started_at < _SECONDS_WITH_EVERY_EVALUATION
        return self._console.is_terminal or is_early or self._is_due(self._evaluation_at)

    def _show_table(self, is_last: bool = False) -> None:
        """:param is_last: Whether what is new may be only an update's losses, which the table before then completes."""
        if training_sections(self._unshown):
            is_whole = not is_last or COLLECTED_KEY in self._unshown
            self._shown, self._unshown = self._unshown if is_whole else self._shown | self._unshown, {}
            self._print(self._count(), training_sections(self._shown))
            self._table_at = time.monotonic()

    def _show_evaluation(self) -> None:
        if self._unshown_evaluation is not None:
            (steps, sections), self._unshown_evaluation = self._unshown_evaluation, None
            self._print(f"Evaluation at {steps:,} steps", sections)
            self._evaluation_at = time.monotonic()

    def _print(self, title: str, sections: list[Section]) -> None:
        self.say(
            table(
                f"{title} == {datetime.now():%Y-%m-%d %H:%M:%S}", sections, self._console.width, self._console.encoding
            )
        )
