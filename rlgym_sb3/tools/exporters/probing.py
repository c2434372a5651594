"""Made-up observations on which an export must decide as its agent does."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.backends.bounds import bounds_of
from rlgym_sb3.backends.buffers import Array, Observations
from rlgym_sb3.backends.workers.spaces import mask_size
from rlgym_sb3.common.errors import UsageError

Probe = tuple[Observations, Array | None]
"""Observations, and any masks."""

_STEPS = 24
# Where two actions all but tie, rounding may pick either.
_LEAST_SHARE_ALIKE = 0.9


def probes(space: spaces.Space[Any], masked: spaces.Space[Any] | None, n_steps: int, n_rows: int) -> list[Probe]:
    """:param masked: The action space, if there are to be masks."""
    rng = np.random.default_rng(0)

    def rows(part: spaces.Space[Any]) -> Array:
        (low, high), shape = bounds_of(part), (n_rows, *(part.shape or ()))
        if np.issubdtype(part.dtype, np.floating):
            return np.asarray(rng.normal(size=shape).clip(low, high), part.dtype)
        return rng.integers(low, np.asarray(high, np.int64) + 1, shape).astype(part.dtype)

    def masks() -> Array | None:
        # Of any two choices in a row, one is allowed.
        return None if masked is None else (np.arange(mask_size(masked)) + rng.integers(2, size=(n_rows, 1))) % 2 == 0

    if isinstance(space, spaces.Dict):
        return [({key: rows(own) for key, own in space.items()}, masks()) for _ in range(n_steps)]
    return [(rows(space), masks()) for _ in range(n_steps)]


def require_same_actions(
    agent: Agent, n_rows: int, play: Callable[[Sequence[Probe]], Sequence[Array]], what: str
) -> None:
    """:param play: Gives the export's best actions at each step of one episode."""
    observations, actions = agent.training_spec.spaces
    steps = probes(observations, actions if agent.policy.is_masked else None, _STEPS, n_rows)
    own = dataclasses.replace(agent.policy, samples=False).in_play(n_rows, np.random.default_rng(0))
    expected = np.array([own.act(np.arange(n_rows), *step) for step in steps]).reshape(_STEPS * n_rows, -1)
    found = np.array(play(steps)).reshape(_STEPS * n_rows, -1)
    if found.shape != expected.shape or np.isclose(found, expected, 1e-3, 1e-3).all(axis=1).mean() < _LEAST_SHARE_ALIKE:
        raise UsageError(f"{what} does not choose the actions that the agent does, as its policy has code of its own")
