"""Pickles what goes to a worker, which must not have to load torch to open it, and what comes back."""

import math
import random
from collections.abc import Callable, Hashable
from functools import cache
from types import FunctionType, ModuleType
from typing import Any, TypeVar

import numpy as np

from rlgym_sb3.backends.workers import definitions
from rlgym_sb3.common.pickling import ByValuePickler, CloudpickleWrapper, is_generator, is_global_generator
from rlgym_sb3.common.random_state import generator_of_match
from rlgym_sb3.common.user_modules import is_users_own

T = TypeVar("T")

_LEARNER_MODULES = ("torch.", "stable_baselines3.", "sb3_contrib.", "rlgym_ppo.", "rlgym_sb3.envs.")
_SHARED_ARRAY_BYTES = 1 << 20
_SEEDED: dict[type, Callable[[int], Any]] = {
    random.Random: random.Random,
    np.random.RandomState: lambda seed: np.random.RandomState(np.random.MT19937(seed)),
    np.random.Generator: np.random.default_rng,
}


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
        if definitions.was_received(obj):
            return definitions.by_key(obj)
        reduction = super().reducer_override(obj)
        if isinstance(obj, FunctionType) and not definitions.was_received(obj.__globals__):
            return reduction
        return definitions.as_if_imported(obj, reduction, fingerprint=None)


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
            return _per_match_generator, (type(obj), definitions.key_of(obj))
        return definitions.as_if_imported(obj, super().reducer_override(obj), self._fingerprint)

    def _fingerprint(self, value: Any) -> bytes:
        if id(value) not in self._fingerprints_of_globals:
            self._fingerprints_of_globals[id(value)] = definitions.fingerprint_of(value)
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
