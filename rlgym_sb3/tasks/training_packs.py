"""The shots of the game's training packs, in the JSON that rlgym-tools writes.

As a table, each shot is a row of a `StateBank` for one car, followed by the number of its pack.
"""

import gzip
import importlib.util
import json
import re
import reprlib
import sys
import zlib
from collections.abc import Iterator, Sequence
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from rlgym_sb3 import _core
from rlgym_sb3.common.errors import unknown_name
from rlgym_sb3.common.importing import locate
from rlgym_sb3.game.meshes import load_meshes
from rlgym_sb3.game.records import Array
from rlgym_sb3.tasks.state_bank import load_table, records_of
from rlgym_sb3.tasks.state_source import CoreTable, StateSource

_INSTALLED = "rocket_league/state_mutators/training_pack_states.jsonl.gz"
_LARGEST_FILE = 64_000_000
_COLUMNS = 23
_NO_SPIN = (0, 0, 0)
_VISIBLE = re.compile(r"\S")


class TrainingPacks(StateSource):
    """:param names: For each pack of a JSON file, the words that select it."""

    def __init__(self, table: Array, file: Path | None = None, names: Sequence[set[str]] | None = None) -> None:
        if table.shape[1:] != (_COLUMNS,) or table.dtype.kind not in "fiu":
            raise ValueError(f"should be a table of shots as task.save writes it, not {table.dtype} {table.shape}")
        self.file, self._names = file, names
        with np.errstate(all="ignore"):
            self._table = table[np.argsort(table[:, -1], kind="stable")].astype(np.float32)
            records = records_of(self._table[:, :-1])
        load_meshes()
        rows, is_admitted = _core.rows_of(records.tobytes(), 1)
        if not rows:
            raise ValueError(f"none of its {len(table)} shots can begin an episode")
        self._packs = self._table[np.array(is_admitted), -1]
        self._rows = np.frombuffer(rows, np.uint8).reshape(len(self._packs), -1)
        self._selections: dict[tuple[str, ...], tuple[CoreTable, list[int]]] = {}
        if skipped := len(table) - len(self._packs):
            print(
                f"{file.name if file else 'Training packs'}: skipped {skipped:,} of {len(table):,} shots, which have a "
                "body outside the arena, the ball in a goal, or the car in the ball.",
                file=sys.stderr,
            )

    @classmethod
    def read(cls, source: Any) -> "TrainingPacks":
        if isinstance(source, TrainingPacks):
            return source
        if source is None or isinstance(source, str | PathLike):
            file = installed_file() if source is None else locate(Path(source))
            try:
                status = file.stat()
                return _read_file(file, status.st_size, status.st_mtime_ns)
            except OSError as error:
                raise ValueError(f"{file}: {error.strerror or error}") from None
        if isinstance(source, dict | list | tuple):
            return cls(_table_of([source] if isinstance(source, dict) else source))
        raise ValueError(f"should be a file of training packs or a list of them, not {reprlib.repr(source)}")

    def shots(self, names: tuple[str, ...]) -> tuple[CoreTable, list[int]]:
        """Those of the packs that have one of these names, or of all; and the row at which each pack ends."""
        if names not in self._selections:
            is_kept = np.isin(self._packs, self._packs_named(names) if names else self._packs)
            if not is_kept.any():
                raise ValueError("select: none of the shots of these packs can begin an episode")
            ends = np.unique(self._packs[is_kept], return_counts=True)[1].cumsum()
            self._selections[names] = CoreTable((1, 0), self._rows[is_kept].tobytes()), ends.tolist()
        return self._selections[names]

    def is_installed(self) -> bool:
        """Whether these are the shots that come with rlgym-tools, read from there."""
        return self.file is not None and self.file.match(f"rlgym_tools/{_INSTALLED}")

    def summary(self) -> str:
        return f"{len(self._table)} shots"

    def table_to_store(self, largest: int | None) -> Array | None:
        """The packs of a JSON file are only named. They are other people's, and a table cannot be selected from."""
        is_written = self.file is None if largest is None else self._table.nbytes <= largest
        return self._table if is_written and self._names is None else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TrainingPacks) and np.array_equal(self._table, other._table, equal_nan=True)

    def __repr__(self) -> str:
        return f"<{self.summary()}>"

    def _packs_named(self, names: Sequence[str]) -> list[int]:
        if self._names is None:
            raise ValueError("select: only the packs of a JSON file have names to select by")
        known, names = set().union(*self._names), [" ".join(name.split()) for name in names]
        for name in set(names) - known:
            raise ValueError(f"select: {unknown_name('code, title, tag, type or difficulty', name, known, False)}")
        return [number for number, of_pack in enumerate(self._names) if of_pack.intersection(names)]


def installed_file() -> Path:
    package = importlib.util.find_spec("rlgym_tools")
    if package is None or not package.submodule_search_locations:
        raise ValueError("name a file of training packs, or pip install rlgym-tools, which comes with one")
    return Path(package.submodule_search_locations[0], _INSTALLED)


@lru_cache(maxsize=4)
def _read_file(file: Path, size: int, modified: int) -> TrainingPacks:
    """The size and the time are only there so that a changed file is read again."""
    if file.suffix.lower() == ".npy":
        return TrainingPacks(load_table(file), file)
    try:
        with gzip.open(file) if file.suffix.lower() == ".gz" else file.open("rb") as stream:
            content = stream.read(_LARGEST_FILE + 1)
        if len(content) > _LARGEST_FILE:
            raise OSError(f"it holds more than {_LARGEST_FILE // 10**6} MB of text")
        items = list(_values_in(content.decode(json.detect_encoding(content), "replace")))
    except (ValueError, EOFError, RecursionError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(
            f"{file} is not a whole .json or .jsonl file, plain or in .gz ({error}). "
            "TrainingPackMutator.make_file of rlgym-tools makes one from the game's .Tem files."
        ) from None
    packs = [pack for item in items for pack in (item if isinstance(item, list) else [item])]
    return TrainingPacks(_table_of(packs), file, list(map(_names_of, packs)))


def _values_in(text: str) -> Iterator[Any]:
    """One for JSON, and one for each line of JSON Lines."""
    decoder, end = json.JSONDecoder(), 0
    while beginning := _VISIBLE.search(text, end):
        value, end = decoder.raw_decode(text, beginning.start())
        yield value


def _table_of(packs: Sequence[Any]) -> Array:
    rows = []
    for number, pack in enumerate(packs):
        if not isinstance(pack, dict) or not isinstance(shots := pack.get("shots", []), list):
            raise ValueError(f"pack {number} should have a list of shots, and is {reprlib.repr(pack)}")
        for index, shot in enumerate(shots):
            try:
                rows.append([*_row_of(shot), number])
            except (KeyError, TypeError, ValueError, OverflowError):
                raise ValueError(
                    f"shot {index} of pack {number} needs a ball and a car, each with three numbers for its position "
                    "and its linear_velocity, and three for the car's euler_angles"
                ) from None
    if not rows:
        raise ValueError("it has no shots")
    return np.array(rows)


def _row_of(shot: Any) -> list[float]:
    ball, car = shot["ball"], shot["car"]
    vectors = [ball["position"], ball["linear_velocity"], _NO_SPIN]
    vectors += [car["position"], car["euler_angles"], car["linear_velocity"], _NO_SPIN]
    return [*(float(value) for x, y, z in vectors for value in (x, y, z)), 100.0]


def _names_of(pack: dict[str, Any]) -> set[str]:
    facts = pack["metadata"] if isinstance(pack.get("metadata"), dict) else {}
    tags = facts["tags"] if isinstance(facts.get("tags"), list) else []
    names = (*tags, *map(facts.get, ("code", "title", "type", "difficulty")))
    return {" ".join(name.split()) for name in names if isinstance(name, str)}  # Authors leave stray spaces.
