"""Checks the actions and the `indices` that a VecEnv is given, before any match sees them."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices

from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.backends.groups import Rows
from rlgym_sb3.backends.spaces import bounds_of


class ActionChecker:
    """RLGym would wrap a negative index round, and NumPy would broadcast a wrong shape."""

    def __init__(self, space: spaces.Space[Any], match_of_row: Array, rows: Rows = slice(None)) -> None:
        self._space = space
        self._match_of_row = match_of_row
        self._rows = np.arange(len(match_of_row))[rows]
        self._shape = (len(self._rows), *(space.shape or ()))
        self._is_continuous = np.issubdtype(space.dtype, np.floating)
        self._low, self._high = bounds_of(space)
        # SB3 rescales squashed actions in float32, which can overshoot a bound by a rounding error.
        self._slack = 0
        if self._is_continuous:
            scale = np.maximum(*(np.where(np.isfinite(bound), np.abs(bound), 0) for bound in (self._low, self._high)))
            self._slack = 1e-6 * scale

    def for_rows(self, rows: Rows) -> "ActionChecker":
        return ActionChecker(self._space, self._match_of_row, rows)

    def __call__(self, actions: Any) -> Array:
        try:
            array = np.asarray(actions)
        except ValueError:
            raise ValueError(f"Actions must have shape {self._shape}, and these rows differ in shape.") from None
        if array.shape != self._shape:
            raise ValueError(
                f"Actions must have shape {self._shape}, one from {self._space} for each row, not {array.shape}."
            )
        if array.dtype.kind not in "fiub":
            raise ValueError(f"Actions must be numbers, not {array.dtype}.")
        valid = (array >= self._low - self._slack) & (array <= self._high + self._slack)
        if array.dtype.kind == "f":
            valid &= np.isfinite(array) if self._is_continuous else array == np.round(array)
        if not valid.all():
            row = self._rows[index := np.argwhere(~valid)[0, 0]]
            raise ValueError(
                f"The action {array[index]} of row {row} (match {self._match_of_row[row]}) is out of range "
                f"for {self._space}."
            )
        return np.clip(array, self._low, self._high) if self._is_continuous else array


def checked_rows(indices: VecEnvIndices, n_rows: int, owner: str = "this env") -> list[int]:
    if indices is None:
        return list(range(n_rows))
    rows = [operator.index(row) for row in (indices if isinstance(indices, Iterable) else [indices])]
    for row in rows:
        if not -n_rows <= row < n_rows:
            raise IndexError(f"There is no row {row}: {owner} has {n_rows}.")
    return rows
