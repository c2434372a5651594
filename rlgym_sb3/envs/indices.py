"""Reads the `indices` of a VecEnv's methods."""

import operator
from collections.abc import Iterable

from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices


def checked_rows(indices: VecEnvIndices, n_rows: int, owner: str = "this env") -> list[int]:
    if indices is None:
        return list(range(n_rows))
    rows = [operator.index(row) for row in (indices if isinstance(indices, Iterable) else [indices])]
    for row in rows:
        if not -n_rows <= row < n_rows:
            raise IndexError(f"There is no row {row}: {owner} has {n_rows}.")
    return rows
