"""The states that duels start from."""

import json
from itertools import combinations

import numpy as np

from rlgym_sb3 import _core
from rlgym_sb3.common.defaults import DuelStart
from rlgym_sb3.game.records import Array, as_records, fields_of
from rlgym_sb3.game.team_sizes import TeamSize

_KICKOFFS = {shift: json.dumps({"type": "kickoff", "shift": shift}) for shift in (0, 200)}
# The players swap sides from each duel to the next, so each start comes with each side.
_MIX: tuple[DuelStart, ...] = ("exact", "open", "open", "exact")
_ROOM_BETWEEN_CARS = 200


def start_of_duel(start: DuelStart, number: int) -> DuelStart:
    return _MIX[number % len(_MIX)] if start == "mixed" else start


def draw_start(start: DuelStart, shape: TeamSize, rng: np.random.Generator) -> Array:
    """A batch of one record."""
    kickoff = _KICKOFFS[200 if start == "shifted" else 0]
    records = as_records(_core.draw_start(kickoff, *shape, 1.0, int(rng.integers(2**63)))).copy()
    if start == "open":
        _scatter(fields_of(records, sum(shape))[0], rng)
    return records


def _scatter(state: Array, rng: np.random.Generator) -> None:
    """A loose ball in midfield, and each car at rest somewhere in its own half."""
    cars = state["cars"]
    state["position"] = rng.uniform((-3000, -2000, 100), (3000, 2000, 600))
    state["linear_velocity"] = rng.uniform((-800, -800, -300), (800, 800, 300))
    while True:
        places = rng.uniform((-3000, 2500), (3000, 4200), (len(cars), 2))
        places[:, 1] *= np.where(cars["team_num"], 1, -1)
        if all(np.hypot(*(one - other)) > _ROOM_BETWEEN_CARS for one, other in combinations(places, 2)):
            break
    cars["position"][:, :2] = places
    yaw = rng.uniform(-np.pi, np.pi, len(cars))
    forward, right = (np.cos(yaw), np.sin(yaw)), (-np.sin(yaw), np.cos(yaw))
    cars["rotation_mtx"][:, :2, :2] = np.transpose([forward, right], (2, 0, 1))
    cars["boost_amount"] = rng.uniform(0, 100, len(cars))
