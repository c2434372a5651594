"""Reads some columns of a progress.csv, which may be growing."""

import csv
import math
import warnings
from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rlgym_sb3.errors import UsageError
from rlgym_sb3.hooks.records import Array

STEPS = "time/total_timesteps"
_COLLECTED, _OVERALL = "time/collected_steps_per_second", "time/overall_steps_per_second"


@dataclass(frozen=True)
class Progress:
    keys: list[str]
    """All that the log has."""
    columns: dict[str, Array]
    """NaN where a line has no number."""

    @classmethod
    def read(cls, file: Path, is_wanted: Callable[[str], bool]) -> "Progress":
        with _lines_of(file) as lines:
            header = next(lines, "")
            keys = next(csv.reader([header])) if header.endswith("\n") else []
            if keys and STEPS not in keys:
                raise UsageError(f"{file} has no column {STEPS}. It must be as it was written, with commas.")
            wanted = {at: key for at, key in enumerate(keys) if key in (STEPS, _COLLECTED, _OVERALL) or is_wanted(key)}
            numbers, n_damaged = array("d"), 0
            for line in lines:
                # Only a run's events are ever quoted, and splitting is three times as quick as the reader.
                cells = next(csv.reader([line])) if '"' in line and "\0" not in line else line.split(",")
                if len(cells) == len(keys) and line.endswith("\n") and "\0" not in line:
                    numbers.extend([_number(cells[at]) if cells[at] else math.nan for at in wanted])
                else:
                    n_damaged += bool(line.strip())
        if n_damaged:
            warnings.warn(f"{file} has lines that are cut short or damaged: {n_damaged:,} left out.", stacklevel=1)
        table = np.frombuffer(numbers).reshape(-1, len(wanted) or 1)
        columns = dict(zip(wanted.values(), table.T, strict=False))
        has_steps = np.isfinite(columns.get(STEPS, []))
        return cls(keys, {key: own[has_steps] for key, own in columns.items()})

    @property
    def steps(self) -> Array:
        return self.columns.get(STEPS, np.empty(0))

    def seconds(self, first_step: int) -> Array | None:
        """Of training, without the time between a stop and a resume. SB3's own clock starts again at each."""
        missing = np.full(len(self.steps), np.nan)
        overall, collected = (self.columns.get(key, missing) for key in (_OVERALL, _COLLECTED))
        speed = np.where(overall > 0, overall, collected)
        if not (has_speed := speed > 0).any():
            return None
        steps = np.append(first_step, self.steps[has_speed])
        return np.interp(self.steps, steps, np.append(0, np.cumsum(np.diff(steps) / speed[has_speed])))


@contextmanager
def _lines_of(file: Path) -> Iterator[Iterator[str]]:
    try:
        with file.open(encoding="utf-8-sig", errors="replace") as stream:
            yield stream
    except FileNotFoundError:
        yield iter(())
    except (OSError, csv.Error) as error:
        raise UsageError(f"{file} cannot be read: {getattr(error, 'strerror', error)}") from None


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan
