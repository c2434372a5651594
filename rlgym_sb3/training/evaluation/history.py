"""A run's evaluations.npz, in the layout of SB3's EvalCallback."""

import os
import warnings
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from rlgym_sb3.common.atomic_files import SetAside, write_whole
from rlgym_sb3.training.evaluation.episodes import EpisodeResults

_FILE = "evaluations.npz"
_COLUMNS = {"results": "returns", "ep_lengths": "lengths", "successes": "successes"}


class EvaluationHistory:
    """Goes on with the rows up to `steps`. A file that would lose anything is set aside first."""

    def __init__(self, run: os.PathLike[str], steps: int, aside: SetAside) -> None:
        self._run = run
        self._rows: list[tuple[int, EpisodeResults]] = []
        if not (file := Path(run, _FILE)).exists():
            return
        try:
            rows = _read(file)
        except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            warnings.warn(
                f"{_FILE} is damaged, so it starts again. It is kept as {aside.move(file)}: {error}", stacklevel=2
            )
            return
        self._rows = [row for row in rows if row[0] <= steps]
        if not self._rows:
            aside.move(file)
        elif len(self._rows) < len(rows):
            aside.copy(file)
            self._write()

    def add(self, steps: int, episodes: EpisodeResults) -> None:
        if self._rows and bool(self._rows[-1][1].successes) != bool(episodes.successes):
            # Its columns must have the same rows.
            if (file := Path(self._run, _FILE)).exists():
                reason = f"{_FILE} starts again, as only some evaluations judge success"
                warnings.warn(f"{reason}. It is kept as {SetAside(self._run).move(file)}.", stacklevel=2)
            self._rows = []
        self._rows.append((steps, episodes))
        self._write()

    def _write(self) -> None:
        columns: dict[str, Any] = {"timesteps": [steps for steps, _ in self._rows]}
        for name, field in _COLUMNS.items():
            if all(rows := [getattr(episodes, field) for _, episodes in self._rows]):
                columns[name] = _table(rows)
        with write_whole(Path(self._run, _FILE)) as draft:
            np.savez(draft, **columns)


def _read(file: Path) -> list[tuple[int, EpisodeResults]]:
    with file.open("rb") as stream, np.load(stream) as saved:
        tables = [saved[name].tolist() for name in _COLUMNS if name != "successes" or name in saved]
        rows = zip(saved["timesteps"].tolist(), *tables, strict=True)
        return [(int(steps), EpisodeResults(*map(list, lists))) for steps, *lists in rows]


def _table(rows: list[list[Any]]) -> Any:
    """`eval_episodes` may have been edited. Shorter rows are filled with their mean, which keeps it."""
    width = max(map(len, rows))
    return np.array([[*row, *[np.mean(row)] * (width - len(row))] for row in rows])
