"""Pickles a user's objects as `kept_code.py` describes."""

import functools
import importlib.util
import io
import linecache
import marshal
import platform
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from rlgym_sb3.agents.kept_code import KeptCode, at_place, nested, renamed
from rlgym_sb3.batch.workers.caches import CachedFunction, reduce_cache
from rlgym_sb3.batch.workers.generators import is_generator
from rlgym_sb3.batch.workers.parcel import by_value_for_now
from rlgym_sb3.global_generators import global_generator
from rlgym_sb3.numbering import numbered
from rlgym_sb3.users_modules import is_users_own


def keep(content: Any) -> KeptCode:
    # A module is kept with only the attributes that kept code names, which may be code that names more.
    names: set[str] = set()
    while True:
        pickler = _Keeper(frozenset(names))
        payload = pickler.pack(content)
        if not pickler.keeps_a_module or pickler.names_seen <= names:
            return KeptCode(payload, {name: text for text, name in pickler.file_names.items()})
        names |= pickler.names_seen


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
        for code in nested(obj):
            self.names_seen.update(code.co_names, (name for name in code.co_consts if isinstance(name, str)))
        for text in _texts_of(obj.co_filename):
            if obj in (candidates := at_place(text, obj.co_name, obj.co_firstlineno)):
                return (
                    "source",
                    self._name(obj.co_filename, text),
                    obj.co_name,
                    obj.co_firstlineno,
                    candidates.index(obj),
                )
        # Generated, as a dataclass's methods are, or typed into an interpreter.
        marshalled = marshal.dumps(renamed(obj, Path(obj.co_filename).name))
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


def _texts_of(file: str) -> Iterator[str]:
    """As the file was when it was first read, and then as it is now."""
    yield "".join(linecache.getlines(file))
    if Path(file).is_file():
        yield importlib.util.decode_source(Path(file).read_bytes())
