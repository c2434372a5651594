"""Measures and checks what a user's env returns, on its way into rows."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from rlgym_sb3.backends.buffers import Array, BufferField, Observations

Ranges = Mapping[str, tuple[Any, Any]]
"""The least and the most of each discrete part of an observation, by key. A plain array's key is empty."""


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
