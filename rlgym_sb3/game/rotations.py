"""RLGym's Euler angles, for arrays of any shape."""

import numpy as np

from rlgym_sb3.game.records import Array


def rotation_of(angles: Array) -> Array:
    """From (..., 3) of pitch, yaw and roll to (..., 3, 3) with the columns forward, right and up."""
    pitch, yaw, roll = np.moveaxis(angles, -1, 0)
    forward = np.stack([np.cos(pitch) * np.cos(yaw), np.cos(pitch) * np.sin(yaw), np.sin(pitch)], axis=-1)
    level_right = np.stack([-np.sin(yaw), np.cos(yaw), np.zeros_like(yaw)], axis=-1)
    right = np.cos(roll)[..., None] * level_right - np.sin(roll)[..., None] * np.cross(forward, level_right)
    return np.stack([forward, right, np.cross(forward, right)], axis=-1)


def angles_of(rotation: Array) -> Array:
    forward, right = rotation[..., 0], rotation[..., 1]
    pitch = np.arctan2(forward[..., 2], np.hypot(forward[..., 0], forward[..., 1]))
    yaw = np.arctan2(forward[..., 1], forward[..., 0])
    # Measured from this yaw's own axes, so it also holds for a car that points straight up, whose yaw is arbitrary.
    unrolled = rotation_of(np.stack([pitch, yaw, np.zeros_like(yaw)], axis=-1))
    roll = np.arctan2(-np.sum(right * unrolled[..., 2], axis=-1), np.sum(right * unrolled[..., 1], axis=-1))
    return np.stack([pitch, yaw, roll], axis=-1)
