"""What hooks keep from one step of an episode to the next."""

from typing import Any

import numpy as np

from rlgym_sb3.game.records import Array


class Memory:
    """Named arrays with a first axis of matches. `which` is some of their indices, or None for all."""

    def __init__(self, n_matches: int) -> None:
        self._n_matches = n_matches
        self._arrays: dict[str, Array] = {}
        self._initial: dict[str, Array] = {}
        self._lent: dict[str, tuple[Array, Array]] = {}

    def lend(self, name: str, initial: Any, axes: tuple[int, ...], which: Array | None) -> Array:
        shape = (self._n_matches, *axes, *np.shape(initial))
        if name not in self._arrays:
            # An array of whole numbers, from an innocent 0, would round whatever is stored in it.
            is_typed = isinstance(initial, np.ndarray | np.generic) or np.asarray(initial).dtype == bool
            self._initial[name] = np.array(initial, None if is_typed else np.float64)
            self._arrays[name] = np.full(shape, self._initial[name])
        array = self._arrays[name]
        if array.shape != shape:
            raise ValueError(f"the memory {name!r} has shape {array.shape[1:]} for each match, not {shape[1:]}")
        if which is None:
            return array
        return self._lent.setdefault(name, (which, array[which]))[1]

    def take_back(self) -> None:
        """Store what a hook wrote into its copies of some matches."""
        while self._lent:
            name, (which, values) = self._lent.popitem()
            self._arrays[name][which] = values

    def forget(self, which: Array) -> None:
        for name, array in self._arrays.items():
            array[which] = self._initial[name]
