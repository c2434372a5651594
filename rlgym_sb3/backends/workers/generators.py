"""Stands in for a random generator that a factory has captured, since copies of it would all make the same draws."""

import random
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any

import numpy as np

from rlgym_sb3.common.random_state import generator_of_match

_SEEDED: dict[type, Callable[[int], Any]] = {
    random.Random: random.Random,
    np.random.RandomState: lambda seed: np.random.RandomState(np.random.MT19937(seed)),
    np.random.Generator: np.random.default_rng,
}


def is_generator(obj: Any) -> bool:
    return type(obj) in _SEEDED


@cache
def stand_in(kind: type, key: Hashable) -> Any:
    """A `kind` of generator that passes each call to one that belongs to the running match."""

    def own() -> Any:
        return generator_of_match(key, _SEEDED[kind])

    def forward(name: str) -> Any:
        if callable(getattr(kind, name)):
            return lambda self, *args, **kwargs: getattr(own(), name)(*args, **kwargs)
        return property(lambda self: getattr(own(), name))

    members = {name: forward(name) for name in dir(kind) if not name.startswith("_")}
    members["__reduce_ex__"] = forward("__reduce_ex__")
    members["__repr__"] = members["__str__"] = forward("__repr__")
    subclass = type(kind.__name__, (kind,), members)
    if kind is random.Random:
        return random.Random.__new__(subclass)  # __init__ would seed the match's generator
    return subclass(np.random.PCG64())
