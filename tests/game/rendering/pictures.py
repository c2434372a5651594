"""Finds things in pictures, and reads videos back."""

import imageio_ffmpeg
import numpy as np


def pixels_of(picture, color, tolerance=12):
    """(across, down) of each pixel of about that colour."""
    distance = np.abs(np.asarray(picture, int)[..., :3] - color).max(axis=-1)
    return np.argwhere(distance <= tolerance)[:, ::-1]


def changed(first, second, tolerance=0):
    """(across, down) of each pixel that differs."""
    return np.argwhere(np.abs(np.asarray(first, int) - np.asarray(second, int)).max(axis=-1) > tolerance)[:, ::-1]


def read_video(file):
    """ffmpeg's account of it, and its frames."""
    reader = imageio_ffmpeg.read_frames(str(file))
    facts = next(reader)
    return facts, [np.frombuffer(frame, np.uint8).reshape(*facts["size"][::-1], 3) for frame in reader]
