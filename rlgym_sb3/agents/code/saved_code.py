"""Keeps a user's objects with their code, so that they go on working as they did after the user's files have changed.

The objects are pickled by value, as cloudpickle does with a script's. But where cloudpickle stores bytecode, which only
one version of Python can run, this stores the function's source, in an excerpt of its file, and its place there.
Opening compiles that and never runs it.
"""

import functools
import importlib.util
import io
import linecache
import marshal
import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import CodeType
from typing import Any

from rlgym_sb3.common.credentials import with_credentials
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.global_generators import global_generator
from rlgym_sb3.common.stored_names import MigratingUnpickler

KEPT_COPY = " (kept copy "
"""Follows the name of a file in that of its opened code."""
_OBJECTS_FILE = "objects.pkl"


@dataclass(frozen=True)
class SavedCode:
    payload: bytes
    sources: dict[str, str]
    """By file name."""

    @classmethod
    def read(cls, folder: Path) -> "SavedCode":
        sources = {file.name: file.read_text("utf-8") for file in folder.glob("*.py")}
        return cls((folder / _OBJECTS_FILE).read_bytes(), sources)

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        (folder / _OBJECTS_FILE).write_bytes(self.payload)
        for name, text in self.sources.items():
            (folder / name).write_text(text, "utf-8", newline="\n")

    def open(self) -> Any:
        """A new copy, whose classes are its own. This runs the code."""
        return _Unpickler(self).load()


class _Unpickler(MigratingUnpickler):
    def __init__(self, code: SavedCode) -> None:
        super().__init__(io.BytesIO(code.payload))
        self._sources = code.sources

    def persistent_load(self, pid: Any) -> Any:
        match pid:
            case str():
                return with_credentials(pid)
            case "bytes", text:
                return text.encode()
            case "global generator", kind:
                return global_generator(kind)
            case "source", file, name, line, index:
                if len(candidates := at_place(self._sources.get(file, ""), name, line)) <= index:
                    raise UsageError(f"its copy of {file} is missing or has been edited: line {line} has no {name}")
                return _shown_as(candidates[index], file, self._sources[file])
            case "bytecode", magic, version, name, marshalled:
                if magic != importlib.util.MAGIC_NUMBER:
                    raise UsageError(f"its function {name} had no source file, and so needs Python {version}")
                return marshal.loads(marshalled)
        raise pickle.UnpicklingError(f"unknown reference {pid!r:.100}")


def at_place(text: str, name: str, line: int) -> list[CodeType]:
    """Several, where one line has several lambdas."""
    return [code for code in _compiled(text) if (code.co_name, code.co_firstlineno) == (name, line)]


@functools.lru_cache(maxsize=32)
def _compiled(text: str) -> list[CodeType]:
    try:
        return list(nested(compile(text, "", "exec", dont_inherit=True)))
    except SyntaxError:  # in the middle of an edit
        return []


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def _shown_as(code: CodeType, file: str, text: str) -> CodeType:
    """So that a traceback has the kept lines, under a name that no other version of the file has."""
    name = f"{file}{KEPT_COPY}{hash(text) % 16**6:06x})"
    linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
    return renamed(code, name)


def renamed(code: CodeType, file: str) -> CodeType:
    constants = tuple(renamed(value, file) if isinstance(value, CodeType) else value for value in code.co_consts)
    return code.replace(co_filename=file, co_consts=constants)
