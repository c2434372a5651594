"""RLGym's parts draw from the global `random` and `np.random`. Each match gets its own stream of both."""

import ctypes
import random
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from rlgym_sb3 import _core
from rlgym_sb3.common.global_generators import GLOBAL_GENERATORS


def _state_bytes(generator: random.Random) -> memoryview:
    """A live view of a generator's state, which CPython keeps as plain numbers right after the object's header.

    Swapping states with `getstate` and `setstate` costs 16 microseconds, which is 6% of a quick-start match's step.
    """
    size = ctypes.sizeof(ctypes.c_int) + 624 * ctypes.sizeof(ctypes.c_uint32)
    return memoryview((ctypes.c_char * size).from_address(id(generator) + object.__basicsize__)).cast("B")


def global_state_view() -> NDArray[np.uint8]:
    """A new view each time, so that Rust can hold one while a match enters streams of its own through another."""
    return np.frombuffer(_state_bytes(GLOBAL_GENERATORS[0]), np.uint8)


class _FurtherStreams:
    """A match's stand-ins for captured generators, each made on its first use."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._generators: dict[Hashable, Any] = {}

    def generator(self, key: Hashable, seeded: Callable[[int], Any]) -> Any:
        if key not in self._generators:
            seeds = np.random.SeedSequence(self._seed, spawn_key=[len(self._generators)])
            self._generators[key] = seeded(seeds.generate_state(1, np.uint64).item())
        return self._generators[key]


class _RunningStreams:
    """What `_core.Streams` writes to."""

    generator = GLOBAL_GENERATORS[0]
    state = global_state_view()
    set_bit_generator = np.random.set_bit_generator
    running: ClassVar = [_FurtherStreams(0)]


def streams_of(seed: int) -> _core.Streams:
    """A context that makes a match's draws independent of the other matches in its process."""
    generator = random.Random(seed)
    return _core.Streams(
        _RunningStreams, bytes(_state_bytes(generator)), np.random.MT19937(seed), _FurtherStreams(seed)
    )


def part_from_other_matches(number: int) -> None:
    """Called within a match's streams, which its factory may have seeded as every other match's did."""
    if number:
        random.seed(random.getrandbits(64) << 32 | number)
        np.random.seed([*np.random.randint(2**31 - 1, size=2), number])


def generator_of_match(key: Hashable, seeded: Callable[[int], Any]) -> Any:
    return _RunningStreams.running[0].generator(key, seeded)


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


def match_seeds(seed: int | None, n_matches: int) -> list[int]:
    """Hashed, because under SB3's `seed + row` the seeds 0 and 2 would share all but one of their matches."""
    seeds: list[int] = np.random.SeedSequence(seed).generate_state(n_matches, np.uint64).tolist()
    return seeds
