"""Checks what a user's env returns, and writes it into rows: observations, rewards, action masks and metrics."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from rlgym_sb3.backends.buffers import Array, BufferField, Observations

Ranges = Mapping[str, tuple[Any, Any]]
"""The least and the most of each discrete part of an observation, by key. A plain array's key is empty."""

MaskFunction = Callable[[Any, dict[str, Any]], Any]

MetricsFunction = Callable[[Any, dict[str, Any]], Mapping[str, Any] | None]

MAX_METRICS = 256
_SB3_KEYS = ("terminal_observation", "TimeLimit.truncated", "episode")


class BadValueError(Exception):
    """A value from a user's env that cannot go in a row. The message follows the value's name."""


def measure(observation: Any) -> BufferField | dict[str, BufferField]:
    if not isinstance(observation, Mapping):
        array = _as_numbers(observation)
        return BufferField(array.shape, array.dtype.name)
    if not observation or not all(isinstance(key, str) for key in observation):
        raise BadValueError(f"has the keys {list(observation)}, and SB3 needs at least one, all strings")
    fields = {}
    for key, part in observation.items():
        field = measure(part)
        if isinstance(field, dict):
            raise BadValueError(f"has a dict under {key!r}, and SB3 cannot nest dicts")
        fields[key] = field
    return fields


def write_observation(observation: Any, observations: Observations, row: int) -> None:
    if not isinstance(observations, dict):
        observations[row] = _conform(observation, observations)
        return
    if not isinstance(observation, Mapping) or observation.keys() != observations.keys():
        found = f"has the keys {list(observation)}" if isinstance(observation, Mapping) else "is no dict"
        raise BadValueError(f"{found}, and should have the keys {list(observations)}")
    for key, rows in observations.items():
        try:
            rows[row] = _conform(observation[key], rows)
        except BadValueError as error:
            raise BadValueError(f"under {key!r} {error}") from None


def one_number(value: Any) -> float:
    with suppress(BadValueError):
        if (array := _as_numbers(value)).size == 1:
            return float(array.item())
    raise BadValueError(f"is {value!r:.200}, not one number")


def find_non_finite(observations: Observations, rows: slice) -> tuple[int, str] | None:
    """The first of `rows` to hold a NaN or an infinity, and a description of it."""
    if isinstance(observations, dict):
        for key, array in observations.items():
            if found := find_non_finite(array, rows):
                return found[0], f"under {key!r} {found[1]}"
        return None
    values = observations[rows]
    if np.isfinite(values).all():
        return None
    row, *index = np.argwhere(~np.isfinite(values))[0].tolist()
    value = values[(row, *index)]
    value = "NaN" if np.isnan(value) else f"{value} as {values.dtype}"
    return rows.start + row, f"is {value} at index {index}" if index else f"is {value}"


def find_out_of_range(observations: Observations, rows: slice, ranges: Ranges) -> tuple[int, str] | None:
    """The same for a discrete value that its space does not have, which would fail deep inside the policy."""
    for key, (least, most) in ranges.items():
        values = (observations[key] if isinstance(observations, dict) else observations)[rows]
        if len(outside := np.argwhere((values < least) | (values > most))):
            row = int(outside[0, 0])
            return rows.start + row, f"{f'under {key!r} ' if key else ''}is {values[row]}, not from {least} to {most}"
    return None


def _conform(value: Any, rows: Array) -> Array:
    """NumPy would broadcast a wrong shape, and turn a NaN into an integer, without a word."""
    array, shape = _as_numbers(value), rows.shape[1:]
    if rows.dtype.kind != "f" and array.dtype != rows.dtype:
        with np.errstate(invalid="ignore"):
            if not np.array_equal(array.astype(rows.dtype), array):
                raise BadValueError(f"holds values that are not {rows.dtype}: {array}")
    if array.shape == shape:
        return array
    if {array.shape, shape} == {(), (1,)}:
        return array.reshape(shape)
    raise BadValueError(f"has shape {array.shape}, and should have shape {shape}")


def _as_numbers(value: Any) -> Array:
    try:
        array = np.asarray(value)
    except ValueError:
        raise BadValueError("is a list of parts with different shapes: join them, or return a dict") from None
    if array.dtype.kind not in "fiub":
        raise BadValueError(f"is not numbers: {value!r:.200}")
    return array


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


class MetricColumns:
    """One worker's columns, named in the order in which its matches first report them."""

    def __init__(self) -> None:
        self.by_name: dict[str, int] = {}

    def write(self, metrics: Mapping[str, Any] | None, agents: Sequence[Hashable], table: Array) -> None:
        """Fill `table`, the rows of one match."""
        table[:] = np.nan
        if metrics is None:
            return
        if not isinstance(metrics, Mapping):
            raise BadValueError(f"must return a dict of names and numbers, not {metrics!r:.200}")
        for name, value in metrics.items():
            column = self._column(name)
            if not isinstance(value, Mapping):
                table[:, column] = _number(name, value)
                continue
            for agent, agents_value in value.items():
                if agent not in agents:
                    raise BadValueError(f"gave {name!r} for {agent!r}, which is not one of the agents {agents}")
                table[agents.index(agent), column] = _number(name, agents_value)

    def _column(self, name: str) -> int:
        if name not in self.by_name:
            if not isinstance(name, str) or name in _SB3_KEYS:
                raise BadValueError(f"used the name {name!r}; a name is a string other than SB3's {_SB3_KEYS}")
            if len(self.by_name) == MAX_METRICS:
                raise BadValueError(f"used more than {MAX_METRICS} names, the last being {name!r}")
            self.by_name[name] = len(self.by_name)
        return self.by_name[name]


def _number(name: str, value: Any) -> float:
    try:
        return one_number(value)
    except BadValueError as error:
        raise BadValueError(f"gave a value for {name!r} that {error}") from None
