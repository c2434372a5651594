"""Pickles what goes to a worker, which must not have to load torch to open it, and what comes back.

Code that travels by value, as that of `__main__` does, behaves in a worker as if it had been imported. cloudpickle
alone gives each copy of a function its own globals, and overwrites a class whenever a copy arrives. Here a process has
one of each class, top-level function and module's globals, which all processes know by one key.
"""

import hashlib
import math
import random
import uuid
from collections.abc import Callable, Hashable
from functools import cache
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple, TypeVar

import cloudpickle
import numpy as np

from rlgym_sb3.common.importing import is_users_own
from rlgym_sb3.common.pickling import (
    ByValuePickler,
    CachedFunction,
    CloudpickleWrapper,
    is_generator,
    is_global_generator,
)
from rlgym_sb3.common.random_state import generator_of_match

T = TypeVar("T")

_LEARNER_MODULES = ("torch.", "stable_baselines3.", "sb3_contrib.", "rlgym_ppo.", "rlgym_sb3.envs.")
_SHARED_ARRAY_BYTES = 1 << 20
_SEEDED: dict[type, Callable[[int], Any]] = {
    random.Random: random.Random,
    np.random.RandomState: lambda seed: np.random.RandomState(np.random.MT19937(seed)),
    np.random.Generator: np.random.default_rng,
}

Reduction = tuple[Any, ...]


def pack_for_worker(content: T, is_for_each_match: bool = False) -> CloudpickleWrapper[T]:
    """:param is_for_each_match: Each match opens a copy, with random generators that follow the match's seed.

    The matches of a process still share its classes and globals, as they share those of an imported module. They
    also share arrays of a megabyte or more, such as a bank of replay states, which are therefore read-only.
    """
    try:
        return _ToWorkerPickler(is_for_each_match, avoids_torch=True).pack(content)
    except Exception:  # What cannot be copied may still be importable, at the price of torch.
        return _ToWorkerPickler(is_for_each_match, avoids_torch=False).pack(content)


class ToParentPickler(ByValuePickler):
    """Only names the code that came from the parent."""

    def reducer_override(self, obj: Any) -> Any:
        if _was_received(obj):
            return _find, (_key_of(obj),)
        reduction = super().reducer_override(obj)
        if isinstance(obj, FunctionType) and not _was_received(obj.__globals__):
            return reduction
        return _as_if_imported(obj, reduction, fingerprint=None)


class _ToWorkerPickler(ByValuePickler):
    """:param avoids_torch: Copy code out of a user's module that imports the learner, as is done for `__main__`."""

    def __init__(self, is_for_each_match: bool, avoids_torch: bool) -> None:
        super().__init__(_SHARED_ARRAY_BYTES if is_for_each_match else math.inf)
        self._is_for_each_match, self._avoids_torch = is_for_each_match, avoids_torch
        self._fingerprints_of_globals: dict[int, bytes] = {}

    def copies_code_of(self, module: ModuleType) -> bool:
        return self._avoids_torch and is_users_own(module) and _imports_learner(module)

    def reducer_override(self, obj: Any) -> Any:
        # A generator that is the argument of a call is meant to arrive as it is.
        is_captured = is_generator(obj) and (self._is_for_each_match or id(obj) in self._fingerprints_of_globals)
        if is_captured and not is_global_generator(obj):
            return _per_match_generator, (type(obj), _key_of(obj))
        return _as_if_imported(obj, super().reducer_override(obj), self._fingerprint)

    def _fingerprint(self, value: Any) -> bytes:
        if id(value) not in self._fingerprints_of_globals:
            self._fingerprints_of_globals[id(value)] = _fingerprint_of(value)
        return self._fingerprints_of_globals[id(value)]


def _imports_learner(module: ModuleType) -> bool:
    values = list(vars(module).values())
    origins = [value.__name__ for value in values if isinstance(value, ModuleType)]
    origins += [value.__module__ for value in values if isinstance(value, type | FunctionType)]
    return any(f"{origin}.".startswith(_LEARNER_MODULES) for origin in origins)


@cache
def _per_match_generator(kind: type, key: Hashable) -> Any:
    """Passes each call to a generator of the running match, since copies of a captured one would all draw alike."""

    def current() -> Any:
        return generator_of_match(key, _SEEDED[kind])

    def forward(name: str) -> Any:
        if callable(getattr(kind, name)):
            return lambda self, *args, **kwargs: getattr(current(), name)(*args, **kwargs)
        return property(lambda self: getattr(current(), name))

    members = {name: forward(name) for name in dir(kind) if not name.startswith("_")}
    members["__reduce_ex__"] = forward("__reduce_ex__")
    members["__repr__"] = members["__str__"] = forward("__repr__")
    subclass = type(kind.__name__, (kind,), members)
    if kind is random.Random:
        return random.Random.__new__(subclass)  # __init__ would seed the match's generator
    return subclass(np.random.PCG64())


class _Key(NamedTuple):
    """Names a class, a function or a module's globals in every process."""

    process: str
    address: int


_THIS_PROCESS = uuid.uuid4().hex

# Held for good, so that no address comes to mean another object.
_objects: dict[_Key, Any] = {}
_keys: dict[int, _Key] = {}
_unfilled: set[int] = set()
_fingerprints: dict[tuple[_Key, str], bytes] = {}


def _key_of(obj: Any) -> _Key:
    key = _keys.setdefault(id(obj), _Key(_THIS_PROCESS, id(obj)))
    _objects[key] = obj
    return key


def _was_received(obj: Any) -> bool:
    return id(obj) in _keys and _keys[id(obj)].process != _THIS_PROCESS


def _as_if_imported(obj: Any, reduction: Any, fingerprint: Callable[[Any], bytes] | None) -> Any:
    """cloudpickle's `reduction` of anything, changed if it is that of a copied class or function.

    :param fingerprint: Tells whether a global has changed since it was last sent. With None, none is sent.
    """
    if reduction is NotImplemented:
        return reduction
    if isinstance(obj, FunctionType):
        return _with_shared_globals(obj, reduction, fingerprint)
    return _made_once(obj, reduction) if isinstance(obj, type) and len(reduction) > 2 else reduction


def _made_once(obj: Any, reduction: Reduction) -> Reduction:
    """Leaves alone a process that has the class or function already."""
    make, arguments, state, _, _, fill = reduction
    return _find_or_make, (_key_of(obj), make, arguments), (fill, state), None, None, _fill_once


def _with_shared_globals(
    function: FunctionType, reduction: Reduction, fingerprint: Callable[[Any], bytes] | None
) -> Reduction:
    """Uses the receiver's one copy of the globals of the function's module."""
    make, (code, module_names, *rest), (attributes, slots), _, _, fill = reduction
    sent = {name: (fingerprint(value), value) for name, value in slots["__globals__"].items()} if fingerprint else {}
    arguments = (code, _Globals(_key_of(function.__globals__), module_names), *rest)
    reduction = make, arguments, (attributes, {**slots, "__globals__": {}}), None, None, fill
    if function.__globals__.get(function.__name__) is function:
        reduction = _made_once(function, reduction)
    make, arguments, state, _, _, fill = reduction
    return make, arguments, (sent, fill, state), None, None, _fill_function


def _fingerprint_of(value: Any) -> bytes:
    digest = hashlib.blake2b(digest_size=16)
    _DataPickler(SimpleNamespace(write=digest.update), protocol=5).dump(value)
    return digest.digest()


class _DataPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Writes only the identity of code and of generators."""

    def reducer_override(self, obj: Any) -> Any:
        if obj is not int and (isinstance(obj, type | FunctionType | CachedFunction | ModuleType) or is_generator(obj)):
            return int, (_key_of(obj).address,)
        return NotImplemented


class _Globals(NamedTuple):
    key: _Key
    module_names: dict[str, Any]

    def __reduce__(self) -> Reduction:
        return _find_or_make, (self.key, dict, (self.module_names,))


def _find(key: _Key) -> Any:
    return _objects[key]


def _find_or_make(key: _Key, make: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    if key not in _objects:
        _objects[key] = made = make(*arguments)
        _keys[id(made)] = key
        _unfilled.add(id(made))
    return _objects[key]


def _fill_once(obj: Any, filling: tuple[Callable[[Any, Any], None], Any]) -> None:
    if id(obj) in _unfilled:
        fill, state = filling
        fill(obj, state)
        _unfilled.discard(id(obj))


def _fill_function(function: FunctionType, filling: tuple[Any, ...]) -> None:
    sent, fill, state = filling
    fill(function, state)
    if not _was_received(function.__globals__):
        return
    module = _key_of(function.__globals__)
    for name, (fingerprint, value) in sent.items():
        # What the matches have done to a global stands until the sender changes its own.
        if _fingerprints.get((module, name)) != fingerprint:
            _fingerprints[module, name] = fingerprint
            function.__globals__[name] = value
