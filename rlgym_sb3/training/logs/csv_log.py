"""progress.csv, in SB3's form, which goes on across resumes."""

import math
import os
from collections.abc import Callable
from numbers import Real
from typing import Any

from stable_baselines3.common.logger import KVWriter, filter_excluded_keys

from rlgym_sb3.common.atomic_files import write_whole
from rlgym_sb3.common.set_aside import SetAside
from rlgym_sb3.training.logs.keys import SPEED_KEYS, STEPS_KEY
from rlgym_sb3.training.logs.log_file import LogFile
from rlgym_sb3.training.logs.log_rows import (
    ForeignLogError,
    as_cell,
    as_lines,
    cells_of,
    number_in,
    open_rows,
    rows_of,
    set_aside_whole,
    take_out,
)
from rlgym_sb3.training.logs.logger import last_try


class CsvLog(KVWriter):
    """Goes on after the rows up to `steps` of a file that is there. SB3's own would empty it, and rewrites it in place.

    :param aside: Gets the other rows, or the whole file if another program has saved it in another form.
    :param say: Tells the user of that.
    """

    def __init__(self, folder: os.PathLike[str], steps: int, aside: SetAside, say: Callable[[str], None]) -> None:
        self._file, self._aside, self._say = LogFile(folder, "progress.csv"), aside, say
        self._keys: list[str] = []
        self._unwritten: list[dict[str, Any]] = []
        """Rows wait here while the file cannot be written."""
        self._take_over(steps)

    def write(self, key_values: dict[str, Any], key_excluded: dict[str, tuple[str, ...]], step: int = 0) -> None:
        values = filter_excluded_keys(key_values, key_excluded, "csv")
        self._unwritten.append({key: as_cell(value) for key, value in values.items() if isinstance(value, Real | str)})
        self._flush()

    def close(self) -> None:
        if self._unwritten:
            with last_try("progress.csv"):
                self._flush()

    def _flush(self) -> None:
        if not self._file.is_as_left():
            self._take_over(math.inf)
        keys = self._keys + list(dict.fromkeys(key for row in self._unwritten for key in row if key not in self._keys))
        if self._keys and keys != self._keys:
            self._widen(keys)
        rows = [[row.get(key) for key in keys] for row in self._unwritten]
        self._file.append(as_lines(rows if self._keys else [keys, *rows]))
        self._keys, self._unwritten = keys, []

    def _take_over(self, steps: float) -> None:
        file, keys = self._file.path, list[str]()
        if file.exists() and file.stat().st_size:
            try:
                keys, is_taken = self._probe(steps)
            except (ForeignLogError, UnicodeError) as error:
                self._say(set_aside_whole(file, error, self._aside))
            else:
                if place := take_out(file, 1, is_taken, self._aside):
                    self._say(f"The rows of {file.name} that were undone or cut short are kept in {place}.")
        self._keys = keys
        self._file.accept_as_it_is()

    def _probe(self, steps: float) -> tuple[list[str], bytearray]:
        """The file's keys, and whether each of its rows is damaged or comes after `steps`."""
        with open_rows(self._file.path) as lines:
            keys = cells_of(next(lines, "")) or []
            if STEPS_KEY not in keys:
                raise ForeignLogError(f"has no column {STEPS_KEY} among the commas of its first line")
            # The speeds have fractions, so they show a file whose numbers are written in another way.
            places, is_taken = {key: keys.index(key) for key in (STEPS_KEY, *SPEED_KEYS) if key in keys}, bytearray()
            for number, row in enumerate(rows_of(lines, len(keys)), 2):
                figures = row and {key: number_in(row[at], key, number) for key, at in places.items()}
                is_taken.append(not figures or figures[STEPS_KEY] > steps)
        return keys, is_taken

    def _widen(self, keys: list[str]) -> None:
        file, new_cells = self._file.path, "," * (len(keys) - len(self._keys))
        with write_whole(file) as draft, open_rows(file) as lines, draft.open("wb") as stream:
            next(lines)
            stream.write(as_lines([keys]))
            stream.writelines((line.rstrip("\r\n") + new_cells + "\n").encode() for line in lines)
        self._keys = keys
        self._file.accept_as_it_is()
