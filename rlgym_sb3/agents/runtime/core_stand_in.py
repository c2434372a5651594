"""Takes the place of the Rust core, as far as observation hooks need it."""

import json
from collections.abc import Hashable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from rlgym_sb3.game.scoreboard import SCOREBOARD_FIELDS, write_new_game

LAYOUT_FILE = "record_layout.json"


@cache
def record_layout() -> Any:
    return json.loads(Path(__file__).with_name(LAYOUT_FILE).read_bytes())


def record_of(state: Any, agents: Sequence[Hashable]) -> bytes:
    from rlgym_sb3.game.records import record_type  # which imports this

    record = np.zeros(1, record_type(len(agents)))
    _fill(record, [(state.ball, state.config, state)], {"cars", *SCOREBOARD_FIELDS})
    write_new_game(record[0])
    cars = [state.cars[agent] for agent in agents]
    _fill(record["cars"][0], [(car.physics, car) for car in cars], {"bump_victim_id", "controls"})
    record["cars"]["bump_victim_id"] = [agents.index(car.bump_victim_id) if car.had_car_contact else -1 for car in cars]
    return record.tobytes()


def _fill(rows: Any, owners: Sequence[Sequence[Any]], left_out: set[str]) -> None:
    """Each field comes from the first of a row's owners that has an attribute of its name."""
    for name in (name for name in rows.dtype.names if name not in left_out):
        which = next(index for index, owner in enumerate(owners[0]) if hasattr(owner, name))
        values = [getattr(of_row[which], name) for of_row in owners]
        if name == "rotation_mtx":  # as three padded columns
            rows[name][..., :3] = np.swapaxes(values, -1, -2)
        else:
            rows[name] = values
