"""The empty pitch from above, with blue's goal on the left."""

from functools import cache

from PIL import Image, ImageDraw
from rlgym.rocket_league.common_values import (
    BACK_NET_Y,
    BACK_WALL_Y,
    BOOST_LOCATIONS,
    CORNER_CATHETUS_LENGTH,
    GOAL_CENTER_TO_POST,
    SIDE_WALL_X,
)

from rlgym_sb3.game.rendering.style import BACKDROP, CHALK, GOLD, GRASS, TEAMS, Color, mixed

SIZE = (800, 608)
"""Video codecs like multiples of 16."""
HEADER = 60
PIXELS_A_UNIT = 0.064
PAD_REACH = 14

_FINE = 3
"""Pillow draws no smooth edges, so this is drawn larger and then reduced."""
_STRIPES = 12
_BIG_PAD_HEIGHT = 73


def place_of(x: float, y: float) -> tuple[float, float]:
    """The game's axes are left-handed: with y to the right, x is up."""
    return SIZE[0] / 2 + y * PIXELS_A_UNIT, (HEADER + SIZE[1]) / 2 - x * PIXELS_A_UNIT


@cache
def empty_pitch(has_boost: bool) -> Image.Image:
    image = Image.new("RGB", (SIZE[0] * _FINE, SIZE[1] * _FINE), BACKDROP)
    pen = ImageDraw.Draw(image)
    _lay_grass(pen)
    _mark_lines(pen)
    for x, y, z in BOOST_LOCATIONS:
        radius = 105 if z == _BIG_PAD_HEIGHT else 48
        pen.ellipse(_around(x, y, radius * 1.7), mixed(GRASS[0], GOLD if has_boost else BACKDROP, 0.16))
        pen.ellipse(_around(x, y, radius), mixed(GRASS[0], GOLD, 0.85) if has_boost else mixed(GRASS[0], BACKDROP, 0.5))
    return image.reduce(_FINE)


def _lay_grass(pen: ImageDraw.ImageDraw) -> None:
    width = 2 * BACK_WALL_Y / _STRIPES
    for stripe in range(_STRIPES):
        start = stripe * width - BACK_WALL_Y
        pen.rectangle(_points((SIDE_WALL_X, start), (-SIDE_WALL_X, start + width)), GRASS[stripe % 2])
    for x in (-SIDE_WALL_X, SIDE_WALL_X):
        for y in (-BACK_WALL_Y, BACK_WALL_Y):
            pen.polygon(_points((x * 1.01, y * 1.01), *_corner(x, y)), BACKDROP)


def _mark_lines(pen: ImageDraw.ImageDraw) -> None:
    faint = mixed(GRASS[0], CHALK, 0.45)
    _line(pen, faint, 1.5, (-SIDE_WALL_X, 0), (SIDE_WALL_X, 0))
    pen.ellipse(_around(0, 0, 1400), outline=faint, width=round(1.5 * _FINE))
    post, box = GOAL_CENTER_TO_POST, 1500
    for side, color in zip((-1, 1), TEAMS, strict=True):
        wall, net, front = side * BACK_WALL_Y, side * BACK_NET_Y, side * (BACK_WALL_Y - 1300)
        _line(pen, faint, 1.5, (box, wall), (box, front), (-box, front), (-box, wall))
        goal = [(post, wall), (post, net), (-post, net), (-post, wall)]
        pen.polygon(_points(*goal), mixed(BACKDROP, color, 0.3))
        _line(pen, CHALK, 1.5, goal[0], goal[-1])
        top, bottom = _corner(SIDE_WALL_X, wall), _corner(-SIDE_WALL_X, wall)[::-1]
        _line(pen, color, 2.5, (SIDE_WALL_X, 0), *top, *goal, *bottom, (-SIDE_WALL_X, 0))


def _corner(x: float, y: float) -> list[tuple[float, float]]:
    """Its ends on the side wall and on the back wall."""
    return [(x, y * (1 - CORNER_CATHETUS_LENGTH / BACK_WALL_Y)), (x * (1 - CORNER_CATHETUS_LENGTH / SIDE_WALL_X), y)]


def _line(pen: ImageDraw.ImageDraw, color: Color, width: float, *points: tuple[float, float]) -> None:
    pen.line(_points(*points), color, round(width * _FINE), joint="curve")


def _around(x: float, y: float, radius: float) -> list[tuple[float, float]]:
    return _points((x + radius, y - radius), (x - radius, y + radius))


def _points(*points: tuple[float, float]) -> list[tuple[float, float]]:
    return [(across * _FINE, down * _FINE) for across, down in (place_of(*point) for point in points)]
