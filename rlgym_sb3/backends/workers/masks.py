"""Carries the action masks of a user's function, or of the env's own `action_masks()`, into rows."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.backends.workers.values import BadValueError

MaskFunction = Callable[[Any, dict[str, Any]], Any]


def write_masks(masks: Any, agents: Sequence[Hashable], table: Array) -> None:
    """Fill `table`, the rows of one match, from a dict by agent or an array with a row for each."""
    if not isinstance(masks, Mapping):
        if not isinstance(masks, np.ndarray | list | tuple) or len(masks) != len(agents):
            raise BadValueError(f"must return a dict with a mask for each of the agents {agents}, not {masks!r:.200}")
        masks = dict(zip(agents, masks, strict=True))
    for agent, row in zip(agents, table, strict=True):
        if agent not in masks:
            raise BadValueError(f"gave nothing for agent {agent!r}")
        mask = np.asarray(masks[agent])
        if mask.shape != row.shape:
            raise BadValueError(f"gave shape {mask.shape} for agent {agent!r}, and should give shape {row.shape}")
        if mask.dtype != bool and not np.isin(mask, (0, 1)).all():
            raise BadValueError(f"gave values other than true and false for agent {agent!r}")
        if not mask.any():
            raise BadValueError(f"allows agent {agent!r} no action")
        row[:] = mask
