"""RLGym's parts draw from the global `random` and `np.random`. Each match gets its own stream of both."""

import ctypes
import random
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np


def _state_bytes(generator: random.Random) -> memoryview:
    """A live view of a generator's state, which CPython keeps as plain numbers right after the object's header.

    Swapping states with `getstate` and `setstate` costs 16 microseconds, which is 6% of a quick-start match's step.
    """
    size = ctypes.sizeof(ctypes.c_int) + 624 * ctypes.sizeof(ctypes.c_uint32)
    return memoryview((ctypes.c_char * size).from_address(id(generator) + object.__basicsize__)).cast("B")


_GLOBAL_GENERATOR: Any = random.random.__self__  # type: ignore[attr-defined]
_GLOBAL_STATE = _state_bytes(_GLOBAL_GENERATOR)


class RandomStreams:
    """Makes a match's draws independent of the other matches in its process."""

    def __init__(self, seed: int) -> None:
        generator = random.Random(seed)
        self._python_state = bytes(_state_bytes(generator))
        self._spare_gaussian = None
        self._numpy_generator = np.random.MT19937(seed)
        self._seed = seed
        self._others: dict[Hashable, Any] = {}

    def generator(self, key: Hashable, seeded: Callable[[int], Any]) -> Any:
        """A further stream, made on its first use."""
        if key not in self._others:
            seeds = np.random.SeedSequence(self._seed, spawn_key=[len(self._others)])
            self._others[key] = seeded(seeds.generate_state(1, np.uint64).item())
        return self._others[key]

    def __enter__(self) -> None:
        global _running
        _running = self
        np.random.set_bit_generator(self._numpy_generator)
        _GLOBAL_STATE[:] = self._python_state
        _GLOBAL_GENERATOR.gauss_next = self._spare_gaussian

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self._python_state = _GLOBAL_STATE.tobytes()
        self._spare_gaussian = _GLOBAL_GENERATOR.gauss_next


_running = RandomStreams(0)


def generator_of_match(key: Hashable, seeded: Callable[[int], Any]) -> Any:
    return _running.generator(key, seeded)


@contextmanager
def callers_streams_kept() -> Iterator[None]:
    """Leaves the global streams as it found them, for matches that run in the learner's process."""
    python_state, generator, numpy_state = random.getstate(), np.random.get_bit_generator(), np.random.get_state(False)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_bit_generator(generator)
        np.random.set_state(numpy_state)
