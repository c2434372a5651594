"""What a training shows while it runs."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn, TimeRemainingColumn
from stable_baselines3.common.logger import KVWriter

from rlgym_sb3.algorithms.distillation import distill
from rlgym_sb3.training.logs.log_files import COLLECTED_KEY, OVERALL_KEY

_SECONDS_BETWEEN_LINES = 10.0
_FIGURES = {
    COLLECTED_KEY: " | steps/s: {:,.0f} collected",
    OVERALL_KEY: ", {:,.0f} overall",
    "rollout/ep_rew_mean": " | episode reward: {:,.2f}",
    "game/touches_per_minute": " | a game-minute: {:.1f} touches",
    "game/goals_per_minute": ", {:.2f} goals",
    "game/success_rate": " | success: {:.0%}",
}
# In self-play, the plain mean of a goal or of any zero-sum term is always 0.
_GROUPS_IN_FULL = {"metrics": "metrics", "opponents": "score against", "reward_size": "reward sizes"}


class TrainingConsole(KVWriter):
    """Lines of figures every few seconds, above a progress bar that moves wherever there is a terminal."""

    def __init__(self, is_quiet: bool = False) -> None:
        # Paths and names are the user's text, not rich's markup.
        self._console = Console(markup=False, emoji=False, highlight=False, quiet=is_quiet)
        self._progress: Progress | None = None
        self._last_line_time = -math.inf
        self._unshown: tuple[int, dict[str, Any]] | None = None

    def open_bar(self, steps: int, end: float) -> None:
        counts = TextColumn(
            "{task.completed:,} steps" if end == math.inf else "{task.completed:,} of {task.total:,} steps"
        )
        columns = (BarColumn(), TaskProgressColumn(), counts, TimeElapsedColumn(), TimeRemainingColumn())
        status = TextColumn("{task.description}", markup=False)
        self._progress = Progress(
            *columns, status, console=self._console, refresh_per_second=2, speed_estimate_period=300
        )
        self._bar = self._progress.add_task("", total=None if end == math.inf else end, completed=steps)
        self._progress.start()

    def say(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)

    @contextmanager
    def status(self, text: str) -> Iterator[None]:
        """Says what goes on while the steps stand still: beside the bar on a terminal, and as a line elsewhere."""
        progress = self._progress
        if progress is None or not self._console.is_interactive:
            self.say(text)
            yield
            return
        progress.update(self._bar, description=text, refresh=True)
        try:
            yield
        finally:
            progress.update(self._bar, description="", refresh=True)

    def write(self, key_values: dict[str, Any], key_excluded: dict[str, tuple[str, ...]], step: int = 0) -> None:
        if self._progress is not None:
            self._progress.update(self._bar, completed=step)
        if COLLECTED_KEY in key_values:
            self._unshown = (step, dict(key_values))
            if time.monotonic() - self._last_line_time >= _SECONDS_BETWEEN_LINES:
                self._show_figures()
        if evaluation := _listed("eval", key_values):
            self.say(f"{step:>11,} steps | evaluation: {evaluation}")

    def report_distillation(self, progress: distill.DistillationProgress, total: int) -> None:
        if progress.steps >= total or time.monotonic() - self._last_line_time >= _SECONDS_BETWEEN_LINES:
            figures = f"agreement: {progress.agreement:.0%} | loss: {progress.loss:.3g}"
            figures += f" | explained variance: {progress.explained_variance:.2f}"
            self.say(f"Distilling: {progress.steps:,} of {total:,} steps | {figures}")
            self._last_line_time = time.monotonic()

    def close(self) -> None:
        self._show_figures()
        progress, self._progress = self._progress, None
        if progress is not None:
            progress.stop()

    def _show_figures(self) -> None:
        if self._unshown is None:
            return
        (steps, figures), self._unshown = self._unshown, None
        self.say(
            f"{steps:>11,} steps"
            + "".join(form.format(figures[key]) for key, form in _FIGURES.items() if key in figures)
        )
        for group, title in _GROUPS_IN_FULL.items():
            if listed := _listed(group, figures):
                self.say(f"{'':>17} | {title}: {listed}")
        self._last_line_time = time.monotonic()


def _listed(group: str, figures: dict[str, Any]) -> str:
    members = {key.removeprefix(f"{group}/"): value for key, value in figures.items() if key.startswith(f"{group}/")}
    numbers = {name: value for name, value in members.items() if isinstance(value, int | float)}
    return ", ".join(f"{name} {value:{',.0f' if abs(value) >= 100 else '.3g'}}" for name, value in numbers.items())
