"""Reads a user's own table of actions."""

import codecs
import reprlib
import warnings
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from rlgym.rocket_league.action_parsers import LookupTableAction

from rlgym_sb3.common.importing import locate
from rlgym_sb3.game.records import Array

Table = tuple[tuple[float, ...], ...]

MOST_ACTIONS = 8192
"""So that the table fits in a task's or an agent's YAML file."""
CONTROL_NAMES = ("throttle", "steer", "pitch", "yaw", "roll", "jump", "boost", "handbrake")
_AXES = 5
_LARGEST_FILE = 4_000_000


def read_table(written: Any) -> Table | None:
    """From an array, a list of lists or a file. None stands for RLGym's own table."""
    if written is None:
        return None
    if isinstance(written, str | PathLike):
        written = _load(locate(Path(written)))
    if not isinstance(written, np.ndarray | list | tuple) or getattr(written, "ndim", 1) == 0:
        raise ValueError(f"should be an array, a list of actions or a file, not {reprlib.repr(written)}")
    if not 1 <= len(written) <= MOST_ACTIONS:
        raise ValueError(f"should have from 1 to {MOST_ACTIONS:,} actions, not {len(written):,}")
    table = np.array([_action(number, row) for number, row in enumerate(written)])
    is_valid = np.hstack([np.abs(table[:, :_AXES]) <= 1, np.isin(table[:, _AXES:], (0, 1))])
    if not is_valid.all():
        number, control = np.argwhere(~is_valid)[0]
        allowed = "from -1 to 1" if control < _AXES else "0 or 1"
        raise ValueError(
            f"the {CONTROL_NAMES[control]} of action {number} should be {allowed}, not {table[number, control]:g}"
        )
    if np.array_equal(table, LookupTableAction.make_lookup_table()):
        return None
    # The physics takes 32 bits, and the shortest numbers that give the same bits keep a file small.
    return tuple(map(tuple, (table.astype(np.float32).astype(str).astype(float) + 0).tolist()))


def _action(number: int, row: Any) -> list[float]:
    numbers = (int, float, np.integer, np.floating, np.bool_)
    is_row = isinstance(row, list | tuple) or (isinstance(row, np.ndarray) and row.ndim == 1)
    if not is_row or len(row) != len(CONTROL_NAMES) or not all(isinstance(value, numbers) for value in row):
        raise ValueError(f"action {number} should be 8 numbers ({', '.join(CONTROL_NAMES)}), not {reprlib.repr(row)}")
    try:
        return list(map(float, row))
    except OverflowError:
        raise ValueError(f"action {number} should have numbers from -1 to 1, not {reprlib.repr(row)}") from None


def _load(file: Path) -> Array:
    is_text = file.suffix.lower() != ".npy"
    try:
        if file.stat().st_size > _LARGEST_FILE:
            raise OSError(f"it is too large for a table of at most {MOST_ACTIONS:,} actions")
        if not is_text:
            return np.array(np.lib.format.open_memmap(file, mode="r"))  # type: ignore[no-untyped-call]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # An empty table is refused by the caller.
            return np.loadtxt(_text_of(file).replace(",", " ").splitlines(), ndmin=2)
    except OSError as error:
        raise ValueError(f"{file}: {error.strerror or error}") from None
    except (ValueError, EOFError):
        raise ValueError(f"{file} should be a .npy file of numbers, or text with 8 numbers on each line") from None


def _text_of(file: Path) -> str:
    """Windows' programs may save UTF-16, or a comment in a local code page."""
    content = file.read_bytes()
    is_utf_16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_utf_16 else "utf-8-sig", "replace")
