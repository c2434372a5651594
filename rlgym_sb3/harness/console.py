"""What a training shows while it runs."""

import math
import time

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from rlgym_sb3.harness.statistics import RolloutStatistics

_SECONDS_BETWEEN_LINES = 10.0


class TrainingConsole:
    """A line of figures every few seconds, above a progress bar that moves wherever there is a terminal."""

    def __init__(self, total_steps: int) -> None:
        # Paths and names are the user's text, not rich's markup.
        self._console = Console(markup=False, emoji=False, highlight=False)
        self._progress = Progress(
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.completed:,} of {task.total:,} steps"),
            TimeElapsedColumn(),
            TimeRemainingColumn(),
            console=self._console,
            refresh_per_second=2,
        )
        self._bar = self._progress.add_task("", total=total_steps)
        self._last_line_time = -math.inf
        self._unshown: RolloutStatistics | None = None

    def __enter__(self) -> "TrainingConsole":
        self._progress.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._show_figures()
        self._progress.stop()

    def say(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)

    def report(self, statistics: RolloutStatistics) -> None:
        self._progress.update(self._bar, completed=statistics.total_steps)
        self._unshown = statistics
        if time.monotonic() - self._last_line_time >= _SECONDS_BETWEEN_LINES:
            self._show_figures()

    def _show_figures(self) -> None:
        figures, self._unshown = self._unshown, None
        if figures is None:
            return
        line = f"{figures.total_steps:>11,} steps | steps/s: {figures.collected_speed:,.0f} collected"
        if figures.overall_speed is not None:
            line += f", {figures.overall_speed:,.0f} overall"
        if figures.touches_a_minute is not None:
            line += f" | a game-minute: {figures.touches_a_minute:.1f} touches, {figures.goals_a_minute:.2f} goals"
        if figures.success_rate is not None:
            line += f" | success: {figures.success_rate:.0%}"
        self.say(line)
        self._last_line_time = time.monotonic()
