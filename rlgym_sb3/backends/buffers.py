"""The flat arrays in which a back end takes actions and leaves results."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Observations = Array | dict[str, Array]

_CACHE_LINE = 64


class Report(IntEnum):
    """What a worker writes only for those who read it, so that nobody else pays for it."""

    ACTION_MASKS = 0
    RECORD = 1
    PLAY_TOTALS = 2


class BufferField(NamedTuple):
    """The shape and type of one row's value."""

    shape: tuple[int, ...]
    dtype: str


@dataclass(frozen=True)
class BufferLayout:
    """All that two processes need to agree on to read the same memory the same way."""

    n_rows: int
    observation: BufferField | dict[str, BufferField]
    action: BufferField
    n_terms: int = 0
    mask_size: int = 0
    n_metrics: int = 0
    n_workers: int = 0
    record_size: int = 0
    n_totals: int = 0

    @property
    def size(self) -> int:
        """The bytes that the arrays take."""
        return sum(_padded_size(field) for field in self.fields().values())

    def fields(self) -> dict[str | tuple[str, str], BufferField]:
        """The whole shape of each array. Those of a dict observation are named (array, key)."""
        each_row: dict[str | tuple[str, str], BufferField] = {
            "actions": self.action,
            "controls": BufferField((8,), "float32"),
            "holds": BufferField((), "uint32"),
            "delays": BufferField((), "int32"),
            "rewards": BufferField((), "float32"),
            "reward_terms": BufferField((self.n_terms,), "float32"),
            "action_masks": BufferField((self.mask_size,), "bool"),
            "terminated": BufferField((), "bool"),
            "truncated": BufferField((), "bool"),
            "leads": BufferField((), "int32"),
            "metrics": BufferField((self.n_metrics,), "float64"),
            "records": BufferField((self.record_size,), "uint8"),
            "play_totals": BufferField((2, self.n_totals), "float64"),
            "longest_steps": BufferField((), "int32"),
            "is_wanted": BufferField((len(Report),), "bool"),
            "is_reported": BufferField((len(Report),), "bool"),
        }
        for name in ("observations", "terminal_observations"):
            if isinstance(self.observation, dict):
                each_row.update({(name, key): field for key, field in self.observation.items()})
            else:
                each_row[name] = self.observation
        return {
            **{name: BufferField((self.n_rows, *field.shape), field.dtype) for name, field in each_row.items()},
            "running_match": BufferField((self.n_workers,), "int64"),
            "metrics_in_use": BufferField((self.n_workers,), "int64"),
        }


@dataclass(frozen=True)
class Buffers:
    """Overwritten at every step: copy whatever must last."""

    actions: Array
    controls: Array
    """Take the place of what the action parser gives, for each car whose hold is above 0."""
    holds: Array
    """The ticks for which each car's `controls` still stand. Its match counts them down."""
    delays: Array
    """The ticks by which each car's `controls` act late. Below 0, it is the engine's own delay."""
    observations: Observations
    """On a row whose episode has just ended, the first observation of the next."""
    terminal_observations: Observations
    """Valid only on rows whose episode has just ended."""
    rewards: Array
    reward_terms: Array
    """What each term added to the reward, and then any that judge success."""
    action_masks: Array
    terminated: Array
    truncated: Array
    """Never set together with `terminated`."""
    leads: Array
    """Blue's goals less orange's. Valid only on rows whose episode has just ended."""
    metrics: Array
    """NaN where a row has no value. Each worker names its own columns."""
    records: Array
    """A worker's match has its record at the start of its rows."""
    play_totals: Array
    """A worker's match has them in its first row, as it has the three below."""
    longest_steps: Array
    """In ticks, and 0 before the first step. It is written with the record."""
    is_wanted: Array
    """For each `Report`, whether it has been read since the last step. The worker then writes it after the next."""
    is_reported: Array
    """For each `Report`, whether it is up to date."""
    running_match: Array
    """The match that each worker is in, or -1: all that a dead or stuck worker can still tell."""
    metrics_in_use: Array
    """How many columns of `metrics` each worker has named."""

    @classmethod
    def lay_out(cls, layout: BufferLayout, memory: Array | None = None) -> "Buffers":
        """Views of `memory`, which is zeroed bytes, or of new memory."""
        if memory is None:
            memory = np.zeros(layout.size, np.uint8)
        arrays: dict[str, Any] = {}
        offset = 0
        for name, field in layout.fields().items():
            array: Array = np.ndarray(field.shape, field.dtype, memory.data, offset)
            offset += _padded_size(field)
            if isinstance(name, tuple):
                arrays.setdefault(name[0], {})[name[1]] = array
            else:
                arrays[name] = array
        return cls(**arrays)

    def with_rows(self, n_rows: int) -> "Buffers":
        """New arrays like these, for another number of rows."""

        def resized(array: Array) -> Array:
            return np.zeros((n_rows, *array.shape[1:]), array.dtype)

        arrays: dict[str, Any] = {name: map_arrays(resized, array) for name, array in vars(self).items()}
        return Buffers(**arrays)


def map_arrays(function: Callable[[Array], Array], observations: Observations) -> Observations:
    if isinstance(observations, dict):
        return {key: function(array) for key, array in observations.items()}
    return function(observations)


def arrays_of(observations: Observations) -> list[Array]:
    return list(observations.values()) if isinstance(observations, dict) else [observations]


def _padded_size(field: BufferField) -> int:
    size = math.prod(field.shape) * np.dtype(field.dtype).itemsize
    return -(-size // _CACHE_LINE) * _CACHE_LINE
