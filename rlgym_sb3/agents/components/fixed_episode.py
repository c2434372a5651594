"""States and actions to try an agent's components on.

Saved agents hold the results as their fingerprints, so these are part of their format and must never change.
"""

import math
import random
from functools import lru_cache
from typing import Any

import numpy as np
from gymnasium import spaces

from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.backends.spaces import bounds_of
from rlgym_sb3.game.records import fields_of, record_type
from rlgym_sb3.game.scoreboard import write_new_game
from rlgym_sb3.game.team_sizes import TeamSize

N_STATES = 8
_TIMERS = ("supersonic_time", "boost_active_time", "handbrake", "jump_time", "air_time_since_jump", "flip_time")
_FLAGS = ("is_jumping", "has_jumped", "is_holding_jump", "has_flipped", "has_double_jumped", "is_autoflipping")


def fixed_episode(shape: TeamSize, space: spaces.Space[Any]) -> list[tuple[Array, Array]]:
    """For each step, a batch of one record and an action for each car."""
    return [(records.copy(), _actions(space, shares)) for records, shares in _drawn(shape, space.shape or ())]


@lru_cache
def _drawn(shape: TeamSize, action_shape: tuple[int, ...]) -> list[tuple[Array, Array]]:
    """For each step, a state, and each action's place between its bounds."""
    draws = random.Random(0)
    return [(_state(shape, step, draws), _uniform(draws, 0, 1, sum(shape), *action_shape)) for step in range(N_STATES)]


def _uniform(draws: random.Random, low: Any, high: Any, *shape: int) -> Array:
    """`random()` alone is promised to give the same numbers in every version of Python."""
    return _between(low, high, np.reshape([draws.random() for _ in range(math.prod(shape))], shape))


def _between(low: Any, high: Any, shares: Array) -> Array:
    values: Array = low + np.subtract(high, low) * shares
    return values


def _actions(space: spaces.Space[Any], shares: Array) -> Array:
    low, high = bounds_of(space)
    if np.issubdtype(space.dtype, np.floating):
        return _between(np.maximum(low, -1e3), np.minimum(high, 1e3), shares).astype("f4")
    return np.floor(_between(low, np.add(high, 1), shares)).astype(space.dtype)


def _state(shape: TeamSize, step: int, draws: random.Random) -> Array:
    """Not one that play would reach, but one in which every field has a value of its own."""
    n_cars = sum(shape)
    records = np.zeros((1, record_type(n_cars).itemsize), np.uint8)
    state = fields_of(records, n_cars)
    cars = state["cars"][0]
    write_new_game(state[0])
    state["tick_count"], state["gravity"], state["boost_consumption"], state["dodge_deadzone"] = 8 * step, 1, 1, 0.5
    state["boost_pad_timers"] = _uniform(draws, -4, 4, 34).clip(0)
    for bodies, count in ((state, 1), (cars, n_cars)):
        bodies["position"] = _uniform(draws, np.array([-3000, -4000, 100]), np.array([3000, 4000, 900]), count, 3)
        bodies["linear_velocity"] = _uniform(draws, -1200, 1200, count, 3)
        bodies["angular_velocity"] = _uniform(draws, -3, 3, count, 3)
        forward, aside = _uniform(draws, -1, 1, 2, count, 3)
        up = np.cross(forward, aside)
        axes = np.stack([forward, np.cross(up, forward), up], axis=1)
        bodies["rotation_mtx"][..., :3] = axes / np.linalg.norm(axes, axis=2, keepdims=True)
    cars["team_num"], cars["bump_victim_id"] = np.arange(n_cars) >= shape[0], -1
    cars["boost_amount"] = _uniform(draws, -25, 100, n_cars).clip(0)
    cars["demo_respawn_timer"] = _uniform(draws, -12, 3, n_cars).clip(0)
    cars["ball_touches"] = _uniform(draws, 0, 1, n_cars) < (0.3 if step else 0)
    cars["wheels_with_contact"] = _uniform(draws, 0, 1, n_cars, 1) < 0.5
    cars["flip_torque"] = _uniform(draws, -1, 1, n_cars, 3) * [1, 1, 0]
    for name in _TIMERS:
        cars[name] = _uniform(draws, -1, 1, n_cars).clip(0)
    for name in _FLAGS:
        cars[name] = _uniform(draws, 0, 1, n_cars) < 0.4
    return records
