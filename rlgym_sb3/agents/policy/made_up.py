"""Observations on which to try a network where there is no env."""

from typing import Any

import numpy as np
from gymnasium import spaces

from rlgym_sb3.backends.buffers import Observations
from rlgym_sb3.backends.spaces import bounds_of


def made_up_observations(space: spaces.Space[Any], n_rows: int, rng: np.random.Generator) -> Observations:
    """Floats are of the usual size, however wide the space's bounds are."""
    if isinstance(space, spaces.Dict):
        parts: dict[str, Any] = {key: made_up_observations(part, n_rows, rng) for key, part in space.items()}
        return parts
    (low, high), shape = bounds_of(space), (n_rows, *(space.shape or ()))
    if np.issubdtype(space.dtype, np.floating):
        return np.asarray(rng.normal(size=shape).clip(low, high), space.dtype)
    return rng.integers(low, np.asarray(high, np.int64) + 1, shape).astype(space.dtype)
