"""RLGym's parts draw from the global `random` and `np.random`. Each match gets its own copy of both."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


class RandomStreams:
    """Makes a match's draws independent of the other matches in its process."""

    def __init__(self, seed: int) -> None:
        self._python_state = random.Random(seed).getstate()
        self._numpy_generator = np.random.MT19937(seed)

    def __enter__(self) -> None:
        random.setstate(self._python_state)
        np.random.set_bit_generator(self._numpy_generator)

    def __exit__(self, *exception: object) -> None:
        self._python_state = random.getstate()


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
