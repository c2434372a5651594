"""Makes code that travels by value, as that of `__main__` does, behave in a worker as if it had been imported.

cloudpickle alone gives each copy of a function its own globals, and overwrites a class whenever a copy arrives.
Here a process has one of each class, top-level function and module's globals, which all processes know by one key.
"""

import hashlib
import uuid
from collections.abc import Callable
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import cloudpickle

from rlgym_sb3.common.pickling import CachedFunction, is_generator

Reduction = tuple[Any, ...]


class Key(NamedTuple):
    process: str
    address: int


_THIS_PROCESS = uuid.uuid4().hex

# Held for good, so that no address comes to mean another object.
_objects: dict[Key, Any] = {}
_keys: dict[int, Key] = {}
_unfilled: set[int] = set()
_fingerprints: dict[tuple[Key, str], bytes] = {}


def key_of(obj: Any) -> Key:
    key = _keys.setdefault(id(obj), Key(_THIS_PROCESS, id(obj)))
    _objects[key] = obj
    return key


def was_received(obj: Any) -> bool:
    return id(obj) in _keys and _keys[id(obj)].process != _THIS_PROCESS


def by_key(obj: Any) -> Reduction:
    """For the process that `obj` came from."""
    return _find, (key_of(obj),)


def as_if_imported(obj: Any, reduction: Any, fingerprint: Callable[[Any], bytes] | None) -> Any:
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
    return _find_or_make, (key_of(obj), make, arguments), (fill, state), None, None, _fill_once


def _with_shared_globals(
    function: FunctionType, reduction: Reduction, fingerprint: Callable[[Any], bytes] | None
) -> Reduction:
    """Uses the receiver's one copy of the globals of the function's module."""
    make, (code, module_names, *rest), (attributes, slots), _, _, fill = reduction
    sent = {name: (fingerprint(value), value) for name, value in slots["__globals__"].items()} if fingerprint else {}
    arguments = (code, _Globals(key_of(function.__globals__), module_names), *rest)
    reduction = make, arguments, (attributes, {**slots, "__globals__": {}}), None, None, fill
    if function.__globals__.get(function.__name__) is function:
        reduction = _made_once(function, reduction)
    make, arguments, state, _, _, fill = reduction
    return make, arguments, (sent, fill, state), None, None, _fill_function


def fingerprint_of(value: Any) -> bytes:
    digest = hashlib.blake2b(digest_size=16)
    _DataPickler(SimpleNamespace(write=digest.update), protocol=5).dump(value)
    return digest.digest()


class _DataPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Writes only the identity of code and of generators."""

    def reducer_override(self, obj: Any) -> Any:
        if obj is not int and (isinstance(obj, type | FunctionType | CachedFunction | ModuleType) or is_generator(obj)):
            return int, (key_of(obj).address,)
        return NotImplemented


class _Globals(NamedTuple):
    key: Key
    module_names: dict[str, Any]

    def __reduce__(self) -> Reduction:
        return _find_or_make, (self.key, dict, (self.module_names,))


def _find(key: Key) -> Any:
    return _objects[key]


def _find_or_make(key: Key, make: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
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
    if not was_received(function.__globals__):
        return
    module = key_of(function.__globals__)
    for name, (fingerprint, value) in sent.items():
        # What the matches have done to a global stands until the sender changes its own.
        if _fingerprints.get((module, name)) != fingerprint:
            _fingerprints[module, name] = fingerprint
            function.__globals__[name] = value
