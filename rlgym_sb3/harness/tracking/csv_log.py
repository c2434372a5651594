"""progress.csv, in SB3's form, which goes on across resumes."""

import csv
from collections.abc import Iterator
from numbers import Real
from pathlib import Path
from typing import Any

from stable_baselines3.common.logger import KVWriter, filter_excluded_keys

from rlgym_sb3.harness.tracking.logger import STEPS_KEY
from rlgym_sb3.whole_files import write_whole


class CsvLog(KVWriter):
    """Keeps the lines up to `steps` of a file that is there. SB3's own would empty it, and rewrites it in place."""

    def __init__(self, file: Path, steps: int) -> None:
        self._file = file
        self._keys: list[str] = []
        self._unwritten: list[dict[str, Any]] = []
        """Lines wait here while the file cannot be written."""
        if file.exists():
            with self._reader() as stream:
                self._keys = next(csv.reader(stream), [])
            self._rewrite(self._keys, steps)

    def write(self, key_values: dict[str, Any], key_excluded: dict[str, tuple[str, ...]], step: int = 0) -> None:
        values = filter_excluded_keys(key_values, key_excluded, "csv")
        self._unwritten.append({key: as_cell(own) for key, own in values.items() if isinstance(own, Real | str)})
        if new := [key for line in self._unwritten for key in line if key not in self._keys]:
            self._rewrite([*self._keys, *dict.fromkeys(new)], None)
        with self._file.open("a", encoding="utf-8", newline="") as stream:
            csv.DictWriter(stream, self._keys, lineterminator="\n").writerows(self._unwritten)
        self._unwritten.clear()

    def close(self) -> None:
        """The file is open only during a write."""

    def _rewrite(self, keys: list[str], last_step: int | None) -> None:
        with write_whole(self._file) as draft, draft.open("w", encoding="utf-8", newline="") as stream:
            writer = csv.DictWriter(stream, keys, lineterminator="\n")
            writer.writeheader()
            writer.writerows(line for line in self._lines() if last_step is None or _step_of(line) <= last_step)
        self._keys = keys

    def _lines(self) -> Iterator[dict[str, str]]:
        """Without one that a crash has cut short."""
        if self._file.exists():
            with self._reader() as stream:
                whole = (text for text in stream if text.endswith("\n") and "\0" not in text)
                yield from (line for line in csv.DictReader(whole) if None not in (*line, *line.values()))

    def _reader(self) -> Any:
        return self._file.open(encoding="utf-8-sig", errors="replace", newline="")


def _step_of(line: dict[str, str]) -> float:
    try:
        return float(line[STEPS_KEY])
    except (KeyError, ValueError):
        return 0


def as_cell(value: Any) -> Any:
    """Text stays on one line, and a spreadsheet does not take it for a formula."""
    if isinstance(value, str):
        value = " ".join(value.splitlines())
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
    return value
