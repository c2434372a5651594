"""Keeps what the core has read from each replay in the user's cache folder, so that none is parsed twice.

An entry is a zip file with the counts of frames, and the rows of each team size. Its name stands for the replay's name,
size and time of change, so a folder of replays can move, and is never written to.
"""

import hashlib
import json
import warnings
import zipfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import filelock
import platformdirs

from rlgym_sb3 import _core
from rlgym_sb3.common.atomic_files import write_whole
from rlgym_sb3.game.team_sizes import name_of

_LARGEST_REPLAY = 32_000_000
_COUNTS = "counts.json"


class ReplayFile(NamedTuple):
    path: Path
    size: int
    modified: int


class Reading(NamedTuple):
    """What one replay holds. Team sizes go by their names."""

    skipped: dict[str, int]
    """The frames that cannot begin an episode, by reason."""
    frames: dict[str, int]
    """The others, by team size."""
    states: dict[str, int]
    """How many of those were kept."""
    rows: dict[str, bytes]


class ReplayCache:
    """Threads may share one, if they ask for different replays.

    :param interval: The seconds of play between the states that are kept.
    """

    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._folder = platformdirs.user_cache_path("rlgym_sb3", appauthor=False) / f"replays-{_core.REPLAY_VERSION}"
        self._write_error: OSError | None = None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Other processes wait, and then find what this one has parsed."""
        with ExitStack() as stack:
            try:
                self._folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(filelock.FileLock(self._folder / "lock"))
            except OSError as error:
                self._write_error = error
            yield
        if self._write_error is not None:
            warnings.warn(
                f"Replays will be parsed again next time, as {self._folder} cannot be written: "
                f"{self._write_error.strerror}",
                stacklevel=2,
            )

    def has(self, replay: ReplayFile) -> bool:
        return zipfile.is_zipfile(self._entry(replay))

    def read(self, replay: ReplayFile, team_sizes: Collection[str] = ()) -> Reading:
        """With the rows of these team sizes. A replay that cannot be read raises ValueError."""
        # An entry that is absent, or fails its checksum, is made afresh.
        with (
            suppress(OSError, KeyError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile),
            zipfile.ZipFile(self._entry(replay)) as entry,
        ):
            skipped, frames, states = json.loads(entry.read(_COUNTS))
            return Reading(skipped, frames, states, {name: entry.read(name) for name in team_sizes if name in states})
        reading = self._parse(replay)
        if self._write_error is None:
            self._write(replay, reading)
        return reading._replace(rows={name: rows for name, rows in reading.rows.items() if name in team_sizes})

    def _parse(self, replay: ReplayFile) -> Reading:
        if replay.size > _LARGEST_REPLAY:
            raise ValueError(f"it is larger than {_LARGEST_REPLAY // 10**6} MB")
        try:
            skipped, tables = _core.read_replay(replay.path.read_bytes(), self._interval)
        except OSError as error:
            raise ValueError(error.strerror) from None
        reading = Reading(skipped, {}, {}, {})
        for team_size, frames, states, rows in tables:
            name = name_of(team_size)
            reading.frames[name] = frames
            if states:
                reading.states[name], reading.rows[name] = states, rows
        return reading

    def _write(self, replay: ReplayFile, reading: Reading) -> None:
        try:
            with write_whole(self._entry(replay)) as draft, zipfile.ZipFile(draft, "w") as entry:
                entry.writestr(_COUNTS, json.dumps([reading.skipped, reading.frames, reading.states]))
                for name, rows in reading.rows.items():
                    entry.writestr(name, rows)
        except OSError as error:
            self._write_error = error

    def _entry(self, replay: ReplayFile) -> Path:
        key = json.dumps([replay.path.name, replay.size, replay.modified, self._interval])
        return self._folder / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.zip"
