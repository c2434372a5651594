"""Lets a worker that starts hours into a training import the user's files as they were, since trainers edit them."""

import importlib.util
import linecache
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

from rlgym_sb3.common.importing import users_modules
from rlgym_sb3.game.factories import Factory, call_factory


class Source(NamedTuple):
    file: str
    text: str
    modified_ns: int

    @classmethod
    def read(cls, file: str) -> "Source":
        return cls(file, importlib.util.decode_source(Path(file).read_bytes()), Path(file).stat().st_mtime_ns)

    def is_edited(self) -> bool:
        with suppress(OSError):
            return Path(self.file).stat().st_mtime_ns != self.modified_ns
        return True


_first_read: dict[str, tuple[ModuleSpec, Source]] = {}


@dataclass(frozen=True)
class LoadedSources:
    """The user's modules. A process that unpickles this imports from it those whose files have changed."""

    by_module: Mapping[str, Source]

    @classmethod
    def now(cls) -> "LoadedSources":
        """A file is read the first time that it is found loaded, and again if its module is reloaded."""
        by_module = {}
        for name, module in users_modules().items():
            if (spec := module.__spec__) is None or spec.name != name:
                continue
            with suppress(OSError, SyntaxError, UnicodeError):  # A folder without __init__.py has no file.
                if name not in _first_read or _first_read[name][0] is not spec:
                    _first_read[name] = spec, Source.read(vars(module).get("__file__") or "")
                by_module[name] = _first_read[name][1]
        return cls(by_module)

    def __reduce__(self) -> tuple[Any, ...]:
        return _install, ({name: source for name, source in self.by_module.items() if source.is_edited()},)


def as_loaded(factory: Factory) -> Factory:
    """The same factory, for workers. The sources come first in its pickle, before anything that needs an import."""
    return partial(_build, LoadedSources.now(), factory)


def _build(sources: LoadedSources, factory: Factory, *, match_number: int = 0) -> Any:
    return call_factory(factory, match_number)


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        file, text, _ = _finder.sources[fullname]
        linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
        return compile(text, file, "exec", dont_inherit=True)


class _Finder:
    def __init__(self) -> None:
        self.sources: dict[str, Source] = {}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if (source := self.sources.get(name)) is None:
            return None
        return importlib.util.spec_from_file_location(name, source.file, loader=_Loader(name, source.file))


_finder = _Finder()


def _install(by_module: Mapping[str, Source]) -> LoadedSources:
    _finder.sources |= {name: source for name, source in by_module.items() if name not in sys.modules}
    if _finder.sources and _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    return LoadedSources(by_module)
