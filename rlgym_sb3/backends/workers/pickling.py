"""Packs a user's functions and objects for a worker, which must not have to load torch to unpack them."""

import io
import linecache
import marshal
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, Generic, TypeVar

import cloudpickle

from rlgym_sb3.backends.workers import definitions
from rlgym_sb3.backends.workers.caches import CachedFunction, reduce_cache
from rlgym_sb3.backends.workers.generators import is_generator, stand_in
from rlgym_sb3.common.global_generators import global_generator
from rlgym_sb3.common.user_modules import is_users_own

T = TypeVar("T")

_LEARNER_MODULES = ("torch.", "stable_baselines3.", "sb3_contrib.", "rlgym_ppo.", "rlgym_sb3.envs.")
_SHARED_ARRAY_BYTES = 1 << 20


class OpeningError(Exception):
    """A parcel could not be opened. Its cause says why."""


class CloudpickleWrapper(Generic[T]):
    """Opens as a new copy for each match, with random generators that follow the match's seed.

    The matches of a process still share its classes and globals, as they share those of an imported module. They
    also share arrays of a megabyte or more, such as a bank of replay states, which are therefore read-only.
    """

    def __init__(self, content: T) -> None:
        self._payload, self._large_arrays = _pack_for_worker(content, is_for_many=True)

    def open(self) -> T:
        try:
            content: T = pickle.loads(self._payload, buffers=self._large_arrays)
        except (Exception, SystemExit) as error:
            raise OpeningError from error
        return content


def pack_for_worker(content: Any) -> bytes:
    """A pickle to be loaded once."""
    return _pack_for_worker(content, is_for_many=False)[0]


def pack_for_parent(content: Any) -> bytes:
    payload = io.BytesIO()
    _ParentBoundPickler(payload, protocol=5).dump(content)
    return payload.getvalue()


def _pack_for_worker(content: Any, is_for_many: bool) -> tuple[bytes, list[bytes]]:
    try:
        return _WorkerBoundPickler(is_for_many, avoids_torch=True).pack(content)
    except Exception:  # What cannot be copied may still be importable, at the price of torch.
        return _WorkerBoundPickler(is_for_many, avoids_torch=False).pack(content)


@contextmanager
def by_value_for_now() -> Iterator[None]:
    """Takes back the modules that are registered meanwhile, which would change how the user's own code pickles."""
    registered = cloudpickle.list_registry_pickle_by_value()
    try:
        yield
    finally:
        for name in cloudpickle.list_registry_pickle_by_value() - registered:
            cloudpickle.unregister_pickle_by_value(sys.modules[name])


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """What holds in both directions."""

    def reducer_override(self, obj: Any) -> Any:
        # A traceback needs file names, which cloudpickle blanks, and lines, which no file holds for a cell.
        if isinstance(obj, CodeType):
            return _load_code, (marshal.dumps(obj), linecache.getlines(obj.co_filename))
        if is_generator(obj) and obj is global_generator(type(obj)):
            return global_generator, (type(obj),)
        if isinstance(obj, MethodType) and is_generator(obj.__self__) and hasattr(obj.__self__, obj.__name__):
            return getattr, (obj.__self__, obj.__name__)
        reduction = reduce_cache(obj) or super().reducer_override(obj)
        if reduction is NotImplemented:
            return reduction
        if isinstance(obj, FunctionType):
            return self._reduce_function(obj, reduction)
        is_copied_class = isinstance(obj, type) and len(reduction) > 2
        return definitions.made_once(obj, reduction) if is_copied_class else reduction

    def _reduce_function(self, function: FunctionType, reduction: definitions.Reduction) -> definitions.Reduction:
        raise NotImplementedError


def _load_code(marshalled: bytes, lines: list[str]) -> CodeType:
    code: CodeType = marshal.loads(marshalled)
    if lines:
        linecache.cache[code.co_filename] = (len(lines), None, lines, code.co_filename)
    return code


class _ParentBoundPickler(_Pickler):
    """Only names what came from the parent."""

    def reducer_override(self, obj: Any) -> Any:
        return definitions.by_key(obj) if definitions.was_received(obj) else super().reducer_override(obj)

    def _reduce_function(self, function: FunctionType, reduction: definitions.Reduction) -> definitions.Reduction:
        if definitions.was_received(function.__globals__):
            return definitions.with_shared_globals(function, reduction, fingerprint=None)
        return reduction


class _WorkerBoundPickler(_Pickler):
    """:param avoids_torch: Copy code out of a user's module that imports the learner, as is done for `__main__`."""

    def __init__(self, is_for_many: bool, avoids_torch: bool) -> None:
        self._is_for_many, self._avoids_torch = is_for_many, avoids_torch
        self._payload = io.BytesIO()
        self._fingerprints_of_globals: dict[int, bytes] = {}
        self._large_arrays = large_arrays = list[bytes]()

        def stays_in_payload(buffer: pickle.PickleBuffer) -> bool:
            if not is_for_many or buffer.raw().nbytes < _SHARED_ARRAY_BYTES:
                return True
            large_arrays.append(bytes(buffer.raw()))
            return False

        super().__init__(self._payload, protocol=5, buffer_callback=stays_in_payload)

    def pack(self, content: Any) -> tuple[bytes, list[bytes]]:
        with by_value_for_now():
            self.dump(content)
        return self._payload.getvalue(), self._large_arrays

    def reducer_override(self, obj: Any) -> Any:
        if self._avoids_torch and isinstance(obj, type | FunctionType | CachedFunction):
            module = sys.modules.get(obj.__module__)
            if module is not None and _imports_learner(module) and is_users_own(module):
                cloudpickle.register_pickle_by_value(module)
        # One that is the argument of a call is meant to arrive as it is.
        is_captured = is_generator(obj) and (self._is_for_many or id(obj) in self._fingerprints_of_globals)
        if is_captured and obj is not global_generator(type(obj)):
            return stand_in, (type(obj), definitions.key_of(obj))
        return super().reducer_override(obj)

    def _reduce_function(self, function: FunctionType, reduction: definitions.Reduction) -> definitions.Reduction:
        return definitions.with_shared_globals(function, reduction, self._fingerprint)

    def _fingerprint(self, value: Any) -> bytes:
        if id(value) not in self._fingerprints_of_globals:
            self._fingerprints_of_globals[id(value)] = definitions.fingerprint_of(value)
        return self._fingerprints_of_globals[id(value)]


def _imports_learner(module: ModuleType) -> bool:
    values = list(vars(module).values())
    origins = [value.__name__ for value in values if isinstance(value, ModuleType)]
    origins += [value.__module__ for value in values if isinstance(value, type | FunctionType)]
    return any(f"{origin}.".startswith(_LEARNER_MODULES) for origin in origins)
