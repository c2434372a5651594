"""A user's own start states, as a table with a row for each.

A row is the ball's position, velocity and spin, and then for each car, blue's first, its position, Euler angles,
velocity, spin and boost.
"""

import reprlib
import warnings
import zipfile
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from rlgym.rocket_league.api import GameState

from rlgym_sb3 import _core
from rlgym_sb3.common.importing import locate
from rlgym_sb3.game.batch_state import BatchState, Scene
from rlgym_sb3.game.hook_memory import Memory
from rlgym_sb3.game.records import Array, agents_of, as_records, blue_first, shape_of
from rlgym_sb3.game.team_sizes import MAX_TEAM, TeamSize
from rlgym_sb3.tasks.state_source import StateSource

_BALL_COLUMNS = 9
_CAR_COLUMNS = 13
_ROWS_AT_A_TIME = 20_000


class StateBank(StateSource):
    """Every row has been checked. The `file` that the table came from, and its teams' `shape`, may be known."""

    def __init__(self, table: Array, file: Path | None = None, shape: TeamSize | None = None) -> None:
        self.cars, spare = divmod(table.shape[-1] - _BALL_COLUMNS, _CAR_COLUMNS) if table.ndim == 2 else (0, 0)
        if spare or not 1 <= self.cars <= 2 * MAX_TEAM or not len(table):
            raise ValueError(
                f"should have shape (states, {_BALL_COLUMNS} + {_CAR_COLUMNS} x cars), for 1 to {2 * MAX_TEAM} cars, "
                f"not {table.shape}"
            )
        if table.dtype.kind not in "fiu":
            raise ValueError(f"should hold numbers, not {table.dtype}")
        self.file = file
        self.shape = shape
        with np.errstate(all="ignore"):
            self.table = table.astype(np.float32)
            self.table.flags.writeable = False
            self._check()

    @classmethod
    def read(cls, source: Any) -> "StateBank":
        if isinstance(source, StateBank):
            return source
        if isinstance(source, str | PathLike):
            file = locate(Path(source))
            return cls(load_table(file), file)
        if isinstance(source, GameState):
            source = [source]
        if isinstance(source, list | tuple) and source and all(isinstance(state, GameState) for state in source):
            shapes = set(map(shape_of, source))
            if len(shapes) > 1:
                raise ValueError("its states differ in their team sizes: make a start for each size")
            return cls(np.array([_row_of(state) for state in source]), shape=shapes.pop())
        # NumPy would unfold whatever depth of lists a file's aliases describe.
        if isinstance(source, list | tuple) and all(_is_flat(row) for row in source):
            if len({len(row) for row in source}) > 1:
                raise ValueError("its states differ in their number of cars: make a start for each number")
        elif not isinstance(source, np.ndarray):
            raise ValueError(f"should be an array, a file or a list of GameStates, not {reprlib.repr(source)}")
        return cls(np.asarray(source))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StateBank) and np.array_equal(self.table, other.table)

    def __repr__(self) -> str:
        return f"<{len(self.table):,} states of {self.cars} cars>"

    def summary(self) -> str:
        return f"{len(self.table)} states"

    def table_to_store(self, largest: int | None) -> Array | None:
        is_written = self.file is None if largest is None else self.table.nbytes <= largest
        return self.table if is_written else None

    def draw(self, state: BatchState) -> None:
        """A start hook. The core does not draw these, as a seed would then choose other states than it always has."""
        _place(self.table[state.rng.integers(len(self.table), size=len(state.matches))], state)

    def _check(self) -> None:
        for first in range(0, len(self.table), _ROWS_AT_A_TIME):
            records = records_of(self.table[first : first + _ROWS_AT_A_TIME])
            if flaw := _core.first_flaw(records.tobytes(), self.cars):
                raise ValueError(f"in state {first + flaw[0]}, {flaw[1]}")
        boost = self.table[:, _BALL_COLUMNS + _CAR_COLUMNS - 1 :: _CAR_COLUMNS]
        if boost.min() < 0 or boost.max() > 100.01:
            state, car = np.argwhere((boost < 0) | (boost > 100.01))[0]
            raise ValueError(f"in state {state}, car {car} has a boost of {boost[state, car]:g}, not from 0 to 100")
        if 0 < boost.max() <= 1:
            warnings.warn("No start state has more than 1 boost. A full tank is 100.", stacklevel=2)


def records_of(rows: Array) -> Array:
    """The states of a table, with as many of the cars in blue as a team can have."""
    cars = (rows.shape[1] - _BALL_COLUMNS) // _CAR_COLUMNS
    blue = min(cars, MAX_TEAM)
    records = as_records(_core.draw_start('{"type": "kickoff"}', blue, cars - blue, 1.0, 0)).repeat(len(rows), axis=0)
    _place(rows, _bare_state(records, cars))
    return records


def load_table(file: Path) -> Array:
    try:
        with file.open("rb") as stream:
            content = np.load(stream)
            arrays = [content] if isinstance(content, np.ndarray) else list(content.values())
    except OSError as error:
        raise ValueError(f"{file}: {error.strerror or error}") from None
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise ValueError(f"{file} is not a whole .npy or .npz file of numbers, as np.save writes") from None
    except MemoryError:
        raise ValueError(f"{file} does not fit in memory") from None
    if len(arrays) != 1:
        raise ValueError(f"{file} should hold one array, not {len(arrays)}")
    return np.asarray(arrays[0])


def _is_flat(row: Any) -> bool:
    return isinstance(row, list | tuple | np.ndarray) and not any(isinstance(value, list | tuple) for value in row)


def _bare_state(records: Array, cars: int) -> BatchState:
    scene = Scene(agents_of(cars, 0), np.arange(len(records)), np.random.default_rng(0), Memory(0))
    return BatchState(records, None, scene, is_writable=True)


def _row_of(game_state: GameState) -> Array:
    agents = blue_first(game_state)
    state = _bare_state(as_records(_core.record_of(game_state, agents)), len(agents))
    ball, cars = state.ball, state.cars
    of_cars = [cars.position, cars.euler_angles, cars.linear_velocity, cars.angular_velocity, cars.boost_amount]
    return np.concatenate([ball.position, ball.linear_velocity, ball.angular_velocity, np.dstack(of_cars)], axis=None)


def _place(rows: Array, state: BatchState) -> None:
    ball, cars = state.ball, state.cars
    ball.position, ball.linear_velocity, ball.angular_velocity = np.split(rows[:, :_BALL_COLUMNS], 3, axis=1)
    of_cars = rows[:, _BALL_COLUMNS:].reshape(len(rows), -1, _CAR_COLUMNS)
    cars.position, cars.euler_angles, cars.linear_velocity, cars.angular_velocity = np.split(of_cars[..., :-1], 4, 2)
    cars.boost_amount = of_cars[..., -1]
