"""Does to observations what SB3's wrappers did in training, for any cars at any time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rlgym_sb3.backends.buffers import Array, Observations

PLAIN = ""
"""The key of an observation that is no dict."""


class Preprocessor:
    """Has a frame stack for each of `n_slots` cars.

    :param stages: Those of `inputs.py`, or anything with their attributes, as in an exported bot.
    """

    def __init__(self, stages: Sequence[Any], statistics: Mapping[str, Array], n_slots: int) -> None:
        self._stages = stages
        self._statistics = statistics
        self._n_slots = n_slots
        self._stacks: dict[tuple[int, str], Array] = {}

    def forget(self, slots: Array) -> None:
        for stack in self._stacks.values():
            stack[slots] = 0

    def __call__(self, slots: Array, observations: Observations) -> Observations:
        parts = observations if isinstance(observations, dict) else {PLAIN: observations}
        for index, stage in enumerate(self._stages):
            parts = {key: self._apply(index, stage, key, slots, rows) for key, rows in parts.items()}
        return parts if isinstance(observations, dict) else parts[PLAIN]

    def _apply(self, index: int, stage: Any, key: str, slots: Array, rows: Array) -> Array:
        if stage.type == "frame_stack":
            return self._stack(index, stage, key, slots, rows)
        if key not in stage.keys:
            return rows
        if stage.type == "transpose":
            return rows.transpose(0, 3, 1, 2)
        mean, var = (self._statistics[f"{index}.{name}.{key}"] for name in ("mean", "var"))
        normalized: Array = (rows - mean) / np.sqrt(var + stage.epsilon)
        return np.asarray(normalized.clip(-stage.clip, stage.clip), np.float32)

    def _stack(self, index: int, stage: Any, key: str, slots: Array, rows: Array) -> Array:
        if (index, key) not in self._stacks:
            self._stacks[index, key] = np.zeros((self._n_slots, stage.frames, *rows.shape[1:]), rows.dtype)
        stack = self._stacks[index, key]
        stack[slots] = frames = np.concatenate([stack[slots, 1:], rows[:, None]], axis=1)
        return np.concatenate(list(frames.swapaxes(0, 1)), axis=1 if key in stage.channels_first else -1)
