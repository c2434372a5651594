"""Finds matches that draw the same starts, as they do when a factory gives each one's generator the same seed.

Each number of a start is compared by itself, since a seeded mutator may place only the ball. Fixed starts, a few
kickoffs and a curriculum that rises with each reset are alike in all matches by design, and do not count.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from rlgym.rocket_league.api import GameState

from rlgym_sb3.backends.buffers import Array

STARTS_COMPARED = 32
_FEW = 16
_NUMBERS = 64
_SECONDS = 3.0


def numbers_of_start(state: Any, observation: Any) -> Array:
    """For another game than Rocket League, an agent's observation stands in for the state."""
    if isinstance(state, GameState):
        bodies = [state.ball, *(car.physics for car in state.cars.values())]
        parts = [vector for body in bodies for vector in (body.position, body.linear_velocity, body.rotation_mtx[0])]
    else:
        parts = list(observation.values()) if isinstance(observation, Mapping) else [observation]
    numbers: Array = np.concatenate([*(np.ravel(part)[:_NUMBERS] for part in parts), np.zeros(_NUMBERS)])
    return numbers[:_NUMBERS].astype(float)


def matches_that_begin_alike(
    starts: Sequence[Sequence[Array]], next_starts: Callable[[list[int]], list[Array]]
) -> list[int]:
    """:param starts: Each match's first ones.
    :param next_starts: Resets those matches. It is called only while two of them are under suspicion.
    """
    count = min(map(len, starts))
    table = np.array([of_match[:count] for of_match in starts])
    if len(suspects := _suspects(table)) < 2:
        return []
    pair, deadline = table[suspects[:2]], time.monotonic() + _SECONDS
    while pair.shape[1] < STARTS_COMPARED and _shared(pair).size and time.monotonic() < deadline:
        pair = np.concatenate([pair, np.array(next_starts(suspects[:2]))[:, None]], axis=1)
    return suspects if any(map(_looks_drawn, _shared(pair))) else []


def _suspects(table: Array) -> list[int]:
    """The most matches in which one number goes through the same values. `table` is (matches, resets, numbers)."""
    groups: defaultdict[tuple[int, bytes], list[int]] = defaultdict(list)
    for number, values in enumerate(table.transpose(2, 0, 1)):
        # Among a few values, matches agree by chance, and then a first value also comes at later resets.
        if len(np.unique(values)) > _FEW or not np.isin(values[:, 0], values[:, 1:]).any():
            for match, series in enumerate(values):
                if len(set(series)) > 1 and (len(series) < STARTS_COMPARED or _looks_drawn(series)):
                    groups[number, series.tobytes()].append(match)
    return max(groups.values(), key=len, default=[])


def _shared(pair: Array) -> Array:
    """The values of each number that varies, and is the same in both matches."""
    first, second = pair
    shared: Array = first.T[(first == second).all(axis=0) & (first != first[0]).any(axis=0)]
    return shared


def _looks_drawn(values: Array) -> bool:
    changes = np.diff(values)
    return len(set(values)) > _FEW and min((changes > 0).sum(), (changes < 0).sum()) > len(values) // 8
