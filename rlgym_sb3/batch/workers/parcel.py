"""Packs a user's functions and objects for a worker, which must not have to load torch to unpack them."""

import io
import linecache
import marshal
import pickle
import site
import sys
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, Generic, TypeVar

import cloudpickle

T = TypeVar("T")

_LEARNER_MODULES = ("torch.", "stable_baselines3.", "sb3_contrib.", "rlgym_ppo.", "rlgym_sb3.vec_env.")
_SHARED_ARRAY_BYTES = 1 << 20


class Parcel(Generic[T]):
    """Opens as a new copy each time, so matches in one process share no more than matches in two would.

    Arrays of a megabyte or more, such as a bank of replay states, are the exception: a process holds them once.
    """

    def __init__(self, content: T) -> None:
        try:
            self._pack(content, _TorchAvoidingPickler)
        except Exception:  # What cannot be copied may still be importable, at the price of torch.
            self._pack(content, _Pickler)

    def open(self) -> T:
        content: T = pickle.loads(self._payload, buffers=self._large_arrays)
        return content

    def _pack(self, content: T, pickler: type["_Pickler"]) -> None:
        large_arrays: list[bytearray] = []

        def stays_in_payload(buffer: pickle.PickleBuffer) -> bool:
            if buffer.raw().nbytes < _SHARED_ARRAY_BYTES:
                return True
            large_arrays.append(bytearray(buffer.raw()))
            return False

        payload = io.BytesIO()
        registered = cloudpickle.list_registry_pickle_by_value()
        try:
            pickler(payload, protocol=5, buffer_callback=stays_in_payload).dump(content)
        finally:
            for name in cloudpickle.list_registry_pickle_by_value() - registered:
                cloudpickle.unregister_pickle_by_value(sys.modules[name])
        self._payload, self._large_arrays = payload.getvalue(), large_arrays


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Keeps what a traceback needs: file names, which cloudpickle blanks, and lines, which no file holds for a cell."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, CodeType):
            return _load_code, (marshal.dumps(obj), linecache.getlines(obj.co_filename))
        return super().reducer_override(obj)


def _load_code(marshalled: bytes, lines: list[str]) -> CodeType:
    code: CodeType = marshal.loads(marshalled)
    if lines:
        linecache.cache[code.co_filename] = (len(lines), None, lines, code.co_filename)
    return code


class _TorchAvoidingPickler(_Pickler):
    """Copies code out of a user's module that imports the learner, as cloudpickle does for `__main__`."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, type | FunctionType):
            module = sys.modules.get(obj.__module__)
            if module is not None and _imports_learner(module) and _is_users_own(module):
                cloudpickle.register_pickle_by_value(module)
        return super().reducer_override(obj)


def _imports_learner(module: ModuleType) -> bool:
    values = list(vars(module).values())
    origins = [value.__name__ for value in values if isinstance(value, ModuleType)]
    origins += [value.__module__ for value in values if isinstance(value, type | FunctionType)]
    return any(f"{origin}.".startswith(_LEARNER_MODULES) for origin in origins)


def _is_users_own(module: ModuleType) -> bool:
    file = getattr(module, "__file__", None)
    libraries = [*site.getsitepackages(), site.getusersitepackages(), str(Path(__file__).parents[2])]
    return file is not None and not any(Path(file).is_relative_to(folder) for folder in libraries)
