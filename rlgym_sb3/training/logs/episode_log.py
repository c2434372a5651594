"""Writes each episode to a file that SB3's and rl-zoo's plotting tools read."""

import json
import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from rlgym_sb3.common.log_keys import record_mean
from rlgym_sb3.common.set_aside import SetAside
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

_SECONDS_BETWEEN_WRITES = 5.0
_STEPS = "steps"
_TAIL_BYTES = 4096


class EpisodeLog(BaseCallback):
    """Each start or rebuild takes the next `<n>.monitor.csv`. Those tools join the files by their times.

    :param keywords: Monitor's `info_keywords`.
    """

    def __init__(self, folder: os.PathLike[str], env_id: str, keywords: Sequence[str]) -> None:
        super().__init__()
        self._folder, self._keywords = folder, keywords
        self._file: LogFile | None = None
        self._start = self._written_at = time.time()
        facts = f"#{json.dumps({'t_start': self._start, 'env_id': env_id})}\n"
        self._header = facts.encode() + as_lines([["r", "l", "t", *keywords, _STEPS]])
        self._unwritten: list[list[object]] = []

    def _on_step(self) -> bool:
        for row in np.flatnonzero(self.locals["dones"]):
            if episode := self.locals["infos"][row].get("episode"):
                self.add(episode, self.model.num_timesteps)
        if time.time() - self._written_at > _SECONDS_BETWEEN_WRITES:
            with suppress(OSError):  # The rows wait for the next try.
                self._write()
        return True

    def add(self, episode: Mapping[str, Any], steps: int) -> None:
        extras = [episode.get(key) for key in self._keywords]
        totals = [round(float(episode["r"]), 6), episode["l"], round(time.time() - self._start, 3)]
        cells = [value if value is None or isinstance(value, Real) else as_cell(str(value)) for value in extras]
        self._unwritten.append([*totals, *cells, steps])
        for key, value in zip(self._keywords, extras, strict=True):
            if isinstance(value, Real | np.bool_):
                record_mean(self.logger, "metrics", key, float(value))

    def flush(self) -> None:
        """When its training ends."""
        with last_try("the monitor file"):
            self._write()

    def _write(self) -> None:
        self._written_at = time.time()
        if self._file is not None and self._file.is_as_left():
            self._file.append(as_lines(self._unwritten))
        else:  # A file that another program has saved again stays as that one left it.
            number = max(_numbered_files(Path(self._folder)).values(), default=-1) + 1
            file = LogFile(self._folder, f"{number}.monitor.csv")
            file.append(self._header + as_lines(self._unwritten))
            self._file = file
        self._unwritten = []


def set_aside_episodes_after(steps: int, folder: Path, aside: SetAside, say: Callable[[str], None]) -> None:
    """Those that a crash or a rollback has undone, and any row that was cut short."""
    for file in sorted(_numbered_files(folder)):
        try:
            is_taken = _probe(file, steps)
        except (ForeignLogError, UnicodeError) as error:
            say(set_aside_whole(file, error, aside))
        else:
            if place := take_out(file, 2, is_taken, aside):
                say(f"The rows of {file.name} that were undone or cut short are kept in {place}.")


def _numbered_files(folder: Path) -> dict[Path, int]:
    found = ((file, re.fullmatch(r"([0-9]+)\.monitor\.csv", file.name)) for file in folder.iterdir())
    return {file: int(match[1]) for file, match in found if match}


def _probe(file: Path, steps: int) -> bytearray:
    """Whether each row is damaged or comes after `steps`. Empty for a file that needs no closer look."""
    with open_rows(file) as lines:
        facts, header = next(lines, ""), next(lines, "")
        keys = cells_of(header) or []
        if not _is_monitors_first_line(facts) or keys[:3] != ["r", "l", "t"]:
            raise ForeignLogError("does not begin with the two lines of a monitor file")
        # SB3's own Monitor, which a user may have added, ends these two lines in different ways.
        if _STEPS not in keys or (header.endswith("\r\n") and not facts.endswith("\r\n")):
            return bytearray()
        at = len(keys) - 1 - keys[::-1].index(_STEPS)
        [last] = rows_of([_last_line(file)], len(keys))
        if last and last[at].isdecimal() and int(last[at]) <= steps:  # A long run has gigabytes of these.
            return bytearray()
        rows = enumerate(rows_of(lines, len(keys)), 3)
        return bytearray(not row or number_in(row[at], _STEPS, number) > steps for number, row in rows)


def _is_monitors_first_line(line: str) -> bool:
    try:
        return line.startswith("#") and "t_start" in json.loads(line[1:])
    except (ValueError, TypeError):
        return False


def _last_line(file: Path) -> str:
    with file.open("rb") as stream:
        stream.seek(max(0, file.stat().st_size - _TAIL_BYTES))
        return stream.read().splitlines(keepends=True)[-1].decode(errors="replace")
