"""Turns the points of one or several seeds into a line and a band."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rlgym_sb3.game.records import Array


class Curve(NamedTuple):
    x: Array
    mean: Array
    low: Array
    high: Array


def curve_of(seeds: Sequence[tuple[Array, Array]], n_points: int) -> Curve | None:
    """At each x, it takes the seeds that have got that far. None if no seed has a number."""
    lines = [line for line in (_thinned(x, y, n_points) for x, y in seeds) if len(line[0])]
    if not lines:
        return None
    if all(len(line_x) == 1 for line_x, _ in lines):  # such as each seed's first evaluation, at its line_x second
        x, y = np.array(lines).swapaxes(0, 1)
        return Curve(x.mean(axis=0), y.mean(axis=0), y.min(axis=0), y.max(axis=0))
    x = np.unique(np.concatenate([line_x for line_x, _ in lines]))
    x = x[np.linspace(0, len(x) - 1, min(len(x), 2 * n_points)).round().astype(int)]
    table = np.array([np.interp(x, *line, left=np.nan, right=np.nan) for line in lines])
    # Seeds begin within a point of each other, and the first alone would put a kink in the mean.
    for row, (line_x, line_y) in zip(table, lines, strict=True):
        gap = line_x[1] - line_x[0] if len(line_x) > 1 else 0
        row[(x < line_x[0]) & (x >= line_x[0] - gap)] = line_y[0]
        row[(x > line_x[-1]) & (x <= line_x[-1] + gap / 2)] = line_y[-1]
    return Curve(x, np.nanmean(table, axis=0), np.nanmin(table, axis=0), np.nanmax(table, axis=0))


def _thinned(x: Array, y: Array, n_points: int) -> tuple[Array, Array]:
    """The means within `n_points` even stretches of x."""
    is_known = np.isfinite(y)
    x, y = x[is_known], y[is_known]
    if not len(x):
        return x, y
    if len(x) > n_points:
        stretch = ((x - x.min()) / (np.ptp(x) or 1) * n_points).astype(int).clip(max=n_points - 1)
    else:
        stretch = np.unique(x, return_inverse=True)[1]
    counts = np.bincount(stretch)
    means = (np.bincount(stretch, values)[counts > 0] / counts[counts > 0] for values in (x, y))
    return next(means), next(means)
