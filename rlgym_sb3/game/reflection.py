"""A match with left and right swapped, as a symmetric observation shows it. Rust's `symmetry.rs` does the same."""

import numpy as np
from rlgym.rocket_league.common_values import BOOST_LOCATIONS

from rlgym_sb3.game.records import Array, fields_of

ACROSS = np.array([-1, 1, 1], np.float32)
SIDEWAYS = np.array([1, -1, 1, -1, -1, 1, 1, 1], np.float32)
"""Multiplies controls: steer, yaw and roll change their sign."""
_PADS = np.array(BOOST_LOCATIONS)
PAD_ACROSS = np.linalg.norm(_PADS[:, None] * ACROSS - _PADS, axis=-1).argmin(axis=1)
"""The index of the pad that lies across the pitch from each."""
ROTATION_SIGNS = ACROSS[:, None] * np.array([1, -1, 1], np.float32)
"""Multiplies a rotation matrix. A reflected car's right is the reflection of its left."""


def sees_reflection(records: Array, n_cars: int) -> Array:
    """(matches, cars) whether each car is at negative x, as its team sees the pitch."""
    cars = fields_of(records, n_cars)["cars"]
    return np.asarray(cars["position"][..., 0] * (1 - 2 * cars["team_num"]) < 0)


def reflected_records(records: Array, n_cars: int) -> Array:
    records = records.copy()
    state = fields_of(records, n_cars)
    cars = state["cars"]
    for bodies in (state, cars):
        bodies["position"] *= ACROSS
        bodies["linear_velocity"] *= ACROSS
        bodies["angular_velocity"] *= -ACROSS
        bodies["rotation_mtx"][..., :3] *= ROTATION_SIGNS.T  # which is stored by columns
    state["boost_pad_timers"] = state["boost_pad_timers"][:, PAD_ACROSS]
    cars["flip_torque"] *= np.array([-1, 1, -1], np.float32)
    cars["controls"] *= SIDEWAYS
    cars["autoflip_direction"] *= -1
    cars["wheels_with_contact"] = cars["wheels_with_contact"][..., [1, 0, 3, 2]]
    return records
