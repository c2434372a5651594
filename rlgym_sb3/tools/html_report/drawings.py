"""Works out what the page's drawings show. Their shapes are in the templates."""

import base64
import io
import math
import random
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor

Goal = Mapping[str, Any]

COLORS = {"player": "#2678e0", "opponent": "#ea7317", "ball": "#12a075"}
MOST_GAMES_DRAWN = 20
MOST_GOALS_DRAWN = 300
REGULAR_SECONDS = 300

_MOST_BARS = 30
_MOST_TICKS = 6
_ROUND_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1200, 1800)
_SHADES = 32


class TimeAxis(NamedTuple):
    end: int
    ticks: range

    def place(self, seconds: float) -> str:
        return f"{100 * seconds / self.end:.4g}%"


class Histogram(NamedTuple):
    axis: TimeAxis
    seconds_a_bar: int
    counts: dict[str, list[int]]
    """The goals in each bar, for the player and for the opponent."""


def heat_image(seconds: NDArray[np.floating[Any]], side: str) -> str:
    """A PNG as a data address, with a pixel for each cell. As in a video, y is to the right, and so x is up.

    :param seconds: The time in each cell, with rows along y and columns along x.
    """
    # Every kickoff holds the ball and the cars in the same few cells, beside which all others would look empty.
    full = np.quantile(seconds[seconds > 0], 0.98) if seconds.any() else 1
    shades = np.rint(np.minimum(seconds.T[::-1] / full, 1) * (_SHADES - 1))
    image = Image.fromarray(shades.astype(np.uint8))
    image.putpalette(ImageColor.getrgb(COLORS[side]) * _SHADES)
    opacities = np.linspace(0, 255, _SHADES).astype(np.uint8).tobytes()
    image.save(png := io.BytesIO(), "png", transparency=opacities)
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"


def sample_of(goals: Sequence[Goal]) -> list[Goal]:
    """At random, since every nth duel may have the same start or team size. The seed keeps a report's page the same."""
    return random.Random(0).sample(goals, min(len(goals), MOST_GOALS_DRAWN))


def first_games(goals: Sequence[Goal], n_games: int, has_every_goal: bool) -> dict[int, list[Goal]]:
    """The goals of each game that gets a timeline, by its number.

    :param has_every_goal: A long evaluation keeps only some. A game without a goal in the list may then have had many.
    """
    numbers = range(n_games) if has_every_goal else sorted({goal["number"] for goal in goals})
    games: dict[int, list[Goal]] = {number: [] for number in numbers[:MOST_GAMES_DRAWN]}
    for goal in goals:
        if goal["number"] in games:
            games[goal["number"]].append(goal)
    return games


def time_axis(goals: Sequence[Goal], at_least: float = 1) -> TimeAxis:
    """From 0 to a round time that is no earlier than the last goal."""
    last = max([at_least, *(goal["seconds"] for goal in goals)])
    step = _round_seconds(last / _MOST_TICKS)
    end = math.ceil(last / step) * step
    return TimeAxis(end, range(0, end + 1, step))


def histogram(goals: Sequence[Goal]) -> Histogram:
    axis = time_axis(goals)
    widths = (width for width in _ROUND_SECONDS if axis.ticks.step % width == 0)
    width = next((width for width in widths if axis.end / width <= _MOST_BARS), axis.ticks.step)
    counts = {
        side: np.histogram([goal["seconds"] for goal in goals if goal["by"] == side], axis.end // width, (0, axis.end))
        for side in ("player", "opponent")
    }
    return Histogram(axis, width, {side: found[0].tolist() for side, found in counts.items()})


def _round_seconds(least: float) -> int:
    return next((seconds for seconds in _ROUND_SECONDS if seconds >= least), math.ceil(least / 3600) * 3600)
