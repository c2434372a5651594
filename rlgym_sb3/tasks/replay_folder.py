"""A user's `.replay` files as start states.

Reading takes two passes over the cache: one counts each replay's states, and the next copies an even share of them. So
only the states that are kept are ever in memory together, and the same files always give the same states.
"""

import io
import os
import reprlib
import sys
import warnings
import weakref
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rlgym_sb3 import _core
from rlgym_sb3.common.importing import locate
from rlgym_sb3.game.meshes import load_meshes
from rlgym_sb3.game.team_sizes import TeamSize, name_of
from rlgym_sb3.tasks.replay_cache import Reading, ReplayCache, ReplayFile
from rlgym_sb3.tasks.state_source import CoreTable, StateSource


class Sampling(NamedTuple):
    interval: float
    """The seconds of play between the states of one replay."""
    max_states: int
    """For each team size."""


class ReplayFolder(StateSource):
    """The replays as they were when it was made. The states of a team size are read when they are first asked for."""

    file: Path

    def __init__(self, path: Path, replays: Sequence[ReplayFile]) -> None:
        self.file = path
        self._replays = replays
        self._rows: dict[tuple[TeamSize, Sampling], bytes] = {}
        self._team_sizes: list[str] = []

    @classmethod
    def read(cls, source: Any) -> "ReplayFolder":
        if isinstance(source, ReplayFolder):
            return source
        if not isinstance(source, str | os.PathLike):
            raise ValueError(f"should be a folder of .replay files, or one such file, not {reprlib.repr(source)}")
        path = locate(Path(source))
        if not os.path.exists(path):  # noqa: PTH110, as Path.exists raises where it may not look
            raise ValueError(f"there is no folder or file {path}. If it has moved, write its new place here.")
        if not (replays := _replays_in(path)):
            raise ValueError(f"there is no .replay file in {path}, or in the folders within it")
        return _in_use.setdefault((path, replays), cls(path, replays))

    def tables(self, team_sizes: Collection[TeamSize], sampling: Sampling) -> list[CoreTable]:
        """One for each of these team sizes that the replays have."""
        if unread := [size for size in team_sizes if (size, sampling) not in self._rows]:
            self._read(unread, sampling)
        return [CoreTable(size, rows) for size in team_sizes if (rows := self._rows[size, sampling])]

    def lack_of(self, team_sizes: Collection[TeamSize]) -> str:
        """A message for team sizes that have been asked for in vain."""
        others = f"only of {', '.join(self._team_sizes)}" if self._team_sizes else "nor of any other size"
        return f"{self.file} has no Soccar frames of {' or '.join(map(name_of, team_sizes))}, {others}"

    def summary(self) -> str:
        return f"{len(self._replays)} replay{'s' * (len(self._replays) != 1)}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ReplayFolder) and self._replays == other._replays

    def __repr__(self) -> str:
        return f"<{self.summary()} in {self.file.name}>"

    def _read(self, team_sizes: Sequence[TeamSize], sampling: Sampling) -> None:
        names, cache = list(map(name_of, team_sizes)), ReplayCache(sampling.interval)
        load_meshes()
        with cache.locked():
            readings, failures = _count(self._replays, cache)
            rows, kept = _sample(readings, names, sampling.max_states, cache)
        self._rows |= {(size, sampling): rows[name_of(size)] for size in team_sizes}
        self._team_sizes = sorted({name for reading in readings.values() for name in reading.states})
        if failures:
            lines = "".join(f"\n  {replay.path}: {reason}" for replay, reason in failures.items())
            warnings.warn(f"These replays are left out, as they cannot be read:{lines}", stacklevel=2)
        print(f"{self.file.name}: {_report(readings.values(), kept)}", file=sys.stderr)
        if (lacking := [size for size in team_sizes if not kept[name_of(size)]]) and any(kept.values()):
            warnings.warn(f"{self.lack_of(lacking)}. Those matches begin in other ways.", stacklevel=2)


# A run loads its task again with each of its agents.
_in_use: weakref.WeakValueDictionary[tuple[Path, Sequence[ReplayFile]], ReplayFolder] = weakref.WeakValueDictionary()


def _replays_in(path: Path) -> tuple[ReplayFile, ...]:
    """In order of their names. A copy in another folder, with the same name, size and time, counts once."""
    found: dict[tuple[str, int, int], ReplayFile] = {}
    for file in _files_in(path) if path.is_dir() else [path]:
        size = modified = 0
        with suppress(OSError):  # Reading it will fail too, and say why.
            size, modified = (status := file.stat()).st_size, status.st_mtime_ns
        found.setdefault((file.name, size, modified), ReplayFile(file, size, modified))
    return tuple(found[key] for key in sorted(found))


def _files_in(folder: Path) -> Iterator[Path]:
    """With each folder that cannot be listed, so that it is named among what cannot be read."""
    errors: list[OSError] = []
    seen = {folder}
    for parent, folders, names in os.walk(folder, onerror=errors.append, followlinks=True):
        # A link may lead in a circle.
        places = {Path(parent, name).resolve(): name for name in folders}
        folders[:] = [name for place, name in places.items() if place not in seen]
        seen.update(places)
        yield from (Path(parent, name) for name in names if name.lower().endswith(".replay"))
    yield from (Path(error.filename) for error in errors)


def _count(
    replays: Sequence[ReplayFile], cache: ReplayCache
) -> tuple[dict[ReplayFile, Reading], dict[ReplayFile, str]]:
    """What each replay holds, without its rows, or why it cannot be read."""

    def attempt(replay: ReplayFile) -> Reading | str:
        try:
            return cache.read(replay)
        except ValueError as error:
            return str(error)

    results = {replay: attempt(replay) for replay in replays if cache.has(replay)}
    if new := [replay for replay in replays if replay not in results]:
        # Imported here, as every worker that has a task loads this module.
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        threads = ThreadPoolExecutor(_core.usable_cores())  # The core parses without the GIL.
        try:
            with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True)) as bar:
                parsed = bar.track(threads.map(attempt, new), len(new), description="Parsing replays")
                results.update(zip(new, parsed, strict=True))
        finally:
            threads.shutdown(cancel_futures=True)
    readings = {replay: result for replay in replays if isinstance(result := results[replay], Reading)}
    return readings, {replay: result for replay, result in results.items() if isinstance(result, str)}


def _sample(
    readings: Mapping[ReplayFile, Reading], team_sizes: Sequence[str], max_states: int, cache: ReplayCache
) -> tuple[dict[str, bytes], dict[str, int]]:
    """The rows of each team size and their number. Past the limit, they are spaced evenly through all the replays."""
    totals = {name: sum(reading.states.get(name, 0) for reading in readings.values()) for name in team_sizes}
    streams = {name: io.BytesIO() for name in team_sizes}
    passed, kept = dict.fromkeys(team_sizes, 0), dict.fromkeys(team_sizes, 0)
    for replay, counted in readings.items():
        if counted.states.keys().isdisjoint(team_sizes):
            continue
        reading = cache.read(replay, team_sizes)
        for name, rows in reading.rows.items():
            count = reading.states[name]
            # A state is kept where its share of the limit brings the running sum past a whole number.
            shares = (passed[name] + np.arange(count + 1, dtype=np.int64)) * max_states // totals[name]
            chosen = np.frombuffer(rows, np.uint8).reshape(count, -1)[np.diff(shares) > 0]
            streams[name].write(chosen.tobytes())
            passed[name] += count
            kept[name] += len(chosen)
    return {name: stream.getvalue() for name, stream in streams.items()}, kept


def _report(readings: Collection[Reading], kept: Mapping[str, int]) -> str:
    skipped, found = Counter[str](), Counter[str]()
    for reading in readings:
        skipped["of other team sizes"] += sum(count for name, count in reading.frames.items() if name not in kept)
        skipped.update(reading.skipped)
        found.update(reading.states)
    states = (
        f"{count:,}{f' of {found[name]:,}' * (count < found[name])} states of {name}" for name, count in kept.items()
    )
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in skipped.most_common() if count)
    replays = f"{len(readings):,} replay{'s' * (len(readings) != 1)}"
    return f"{', '.join(states)}, from {replays}. Frames skipped: {reasons or 'none'}."
