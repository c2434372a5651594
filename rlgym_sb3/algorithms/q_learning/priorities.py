"""Proportional priorities (Schaul et al., 2016) for the slots of a replay buffer."""

from typing import Any

import numpy as np

from rlgym_sb3._core import SumTree
from rlgym_sb3.backends.buffers import Array


class Priorities:
    """Draws each slot with a chance in proportion to its priority to the power of `alpha`.

    :ivar values: Each slot's priority, which is 0 for one that must not be drawn. Change them with `update`.
    :ivar highest: The highest priority that any slot has had, and at least 1.
    """

    def __init__(self, capacity: int, alpha: float) -> None:
        self.values = np.zeros(capacity)
        self.highest = 1.0
        self.set_alpha(alpha)

    def set_alpha(self, alpha: float) -> None:
        self.alpha = alpha
        self._tree = SumTree(len(self.values), self.alpha)
        slots = np.flatnonzero(self.values)
        self._tree.set(slots, self.values[slots])

    def restore(self, values: Array, highest: float) -> None:
        self.values, self.highest = values, highest
        self.set_alpha(self.alpha)

    def admit(self, start: int, stop: int) -> None:
        """New transitions get the highest priority, so that they are soon replayed."""
        self.update(np.arange(start, stop), np.full(stop - start, self.highest))

    def update(self, slots: Array, priorities: Array) -> None:
        priorities = np.ascontiguousarray(priorities, np.float64)
        self.highest = max(self.highest, self._tree.set(slots, priorities))
        self.values[slots] = priorities

    def draw(self, count: int, beta: float) -> tuple[Array, Array]:
        """Slots, and their importance weights: their chances to the power of `-beta`, over the largest of those.

        The largest is the batch's. The buffer's would let one tiny priority shrink every update.
        """
        return self._tree.draw(np.random.random(count), beta)

    def clear(self) -> None:
        self.values[:] = 0
        self.highest = 1.0
        self._tree = SumTree(len(self.values), self.alpha)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_tree"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.set_alpha(self.alpha)
