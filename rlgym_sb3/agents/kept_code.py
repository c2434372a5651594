"""Keeps a user's objects with their code, so that they go on working as they did after the user's files have changed.

The objects are pickled by value, as cloudpickle does with a script's. But where cloudpickle stores bytecode, which only
one version of Python can run, this stores the source file and the function's place in it. Opening compiles the file and
never runs its top level, so a script that trains, or that loads data, does neither.
"""

import functools
import importlib.util
import io
import linecache
import marshal
import pickle
import platform
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from rlgym_sb3.batch.workers.caches import CachedFunction, reduce_cache
from rlgym_sb3.batch.workers.generators import global_generator, is_generator
from rlgym_sb3.batch.workers.parcel import by_value_for_now
from rlgym_sb3.errors import UsageError
from rlgym_sb3.numbering import numbered
from rlgym_sb3.users_modules import is_users_own

_OBJECTS_FILE = "objects.pkl"


@dataclass(frozen=True)
class KeptCode:
    payload: bytes
    sources: dict[str, str]
    """By file name."""

    @classmethod
    def of(cls, content: Any) -> "KeptCode":
        # A module is kept with only the attributes that kept code names, which may be code that names more.
        names: set[str] = set()
        while True:
            pickler = _Keeper(frozenset(names))
            payload = pickler.pack(content)
            if not pickler.keeps_a_module or pickler.names_seen <= names:
                return cls(payload, {name: text for text, name in pickler.file_names.items()})
            names |= pickler.names_seen

    @classmethod
    def read(cls, folder: Path) -> "KeptCode":
        sources = {file.name: file.read_text("utf-8") for file in folder.glob("*.py")}
        return cls((folder / _OBJECTS_FILE).read_bytes(), sources)

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        (folder / _OBJECTS_FILE).write_bytes(self.payload)
        for name, text in self.sources.items():
            (folder / name).write_text(text, "utf-8", newline="\n")

    def open(self) -> Any:
        """A new copy, whose classes are its own. This runs the code."""
        return _Opener(self).load()


class _Keeper(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, module_attributes: frozenset[str]) -> None:
        self._payload = io.BytesIO()
        super().__init__(self._payload, protocol=5)
        self._module_attributes = module_attributes
        self.keeps_a_module = False
        self.names_seen: set[str] = set()
        self.file_names: dict[str, str] = {}
        """By their text."""

    def pack(self, content: Any) -> bytes:
        with by_value_for_now():
            self.dump(content)
        return self._payload.getvalue()

    def persistent_id(self, obj: Any) -> tuple[Any, ...] | None:
        if is_generator(obj) and obj is global_generator(type(obj)):
            return "global generator", type(obj)
        if not isinstance(obj, CodeType):
            return None
        for code in _nested(obj):
            self.names_seen.update(code.co_names, (name for name in code.co_consts if isinstance(name, str)))
        for text in _texts_of(obj.co_filename):
            if obj in (candidates := _at_place(text, obj.co_name, obj.co_firstlineno)):
                return (
                    "source",
                    self._name(obj.co_filename, text),
                    obj.co_name,
                    obj.co_firstlineno,
                    candidates.index(obj),
                )
        # Generated, as a dataclass's methods are, or typed into an interpreter.
        marshalled = marshal.dumps(_renamed(obj, Path(obj.co_filename).name))
        return "bytecode", importlib.util.MAGIC_NUMBER, platform.python_version(), obj.co_name, marshalled

    def reducer_override(self, obj: Any) -> Any:
        if is_users_own(obj):
            self.keeps_a_module = True
            kept = {name: value for name, value in vars(obj).items() if name in self._module_attributes}
            return ModuleType, (obj.__name__,), {name: value for name, value in kept.items() if name[:2] != "__"}
        if isinstance(obj, type | FunctionType | CachedFunction) and is_users_own(sys.modules.get(obj.__module__)):
            cloudpickle.register_pickle_by_value(sys.modules[obj.__module__])
        if reduction := reduce_cache(obj):
            # By no name of this package's, which a later release would then have to keep.
            return (functools.lru_cache, (obj.__wrapped__,)) if isinstance(obj, CachedFunction) else reduction
        reduction = super().reducer_override(obj)
        if isinstance(obj, FunctionType) and reduction is not NotImplemented:
            # Paths of this machine. A function that names one of them has it among its own globals.
            module_names = reduction[1][1]
            for name in ("__file__", "__path__"):
                module_names.pop(name, None)
        if isinstance(obj, type) and reduction is not NotImplemented and len(reduction) > 2:
            # With its tracking id, a class would open as the live one, and overwrite that one's methods.
            make, (*arguments, _tracking_id, extra), *rest = reduction
            return make, (*arguments, None, extra), *rest
        return reduction

    def _name(self, path: str, text: str) -> str:
        if text not in self.file_names:
            stem = re.sub(r"\W+", "_", Path(path).stem.lower())
            taken = [name.removesuffix(".py") for name in self.file_names.values()]
            self.file_names[text] = f"{numbered([stem], *taken)[0]}.py"
        return self.file_names[text]


class _Opener(pickle.Unpickler):
    def __init__(self, kept: KeptCode) -> None:
        super().__init__(io.BytesIO(kept.payload))
        self._sources = kept.sources

    def persistent_load(self, pid: Any) -> Any:
        match pid:
            case "global generator", kind:
                return global_generator(kind)
            case "source", file, name, line, index:
                if len(candidates := _at_place(self._sources.get(file, ""), name, line)) <= index:
                    raise UsageError(f"its copy of {file} is missing or has been edited: line {line} has no {name}")
                return _shown_as(candidates[index], file, self._sources[file])
            case "bytecode", magic, version, name, marshalled:
                if magic != importlib.util.MAGIC_NUMBER:
                    raise UsageError(f"its function {name} had no source file, and so needs Python {version}")
                return marshal.loads(marshalled)
        raise pickle.UnpicklingError(f"unknown reference {pid!r:.100}")


def _texts_of(file: str) -> Iterator[str]:
    """As the file was when it was first read, and then as it is now."""
    yield "".join(linecache.getlines(file))
    if Path(file).is_file():
        yield importlib.util.decode_source(Path(file).read_bytes())


def _at_place(text: str, name: str, line: int) -> list[CodeType]:
    """Several, where one line has several lambdas."""
    return [code for code in _compiled(text) if (code.co_name, code.co_firstlineno) == (name, line)]


@functools.lru_cache(maxsize=32)
def _compiled(text: str) -> list[CodeType]:
    try:
        return list(_nested(compile(text, "", "exec", dont_inherit=True)))
    except SyntaxError:  # in the middle of an edit
        return []


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _shown_as(code: CodeType, file: str, text: str) -> CodeType:
    """So that a traceback has the kept lines, under a name that no other version of the file has."""
    name = f"{file} (kept copy {hash(text) % 16**6:06x})"
    linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
    return _renamed(code, name)


def _renamed(code: CodeType, file: str) -> CodeType:
    constants = tuple(_renamed(own, file) if isinstance(own, CodeType) else own for own in code.co_consts)
    return code.replace(co_filename=file, co_consts=constants)
