"""Draws a moment of a match."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw
from rlgym.rocket_league.api import GameState
from rlgym.rocket_league.common_values import (
    BALL_MAX_SPEED,
    BALL_RESTING_HEIGHT,
    BOOST_LOCATIONS,
    CEILING_Z,
    TICKS_PER_SECOND,
    UNREAL_UNITS_PER_METER,
)

from rlgym_sb3.game.records import Array
from rlgym_sb3.game.rendering import sprites
from rlgym_sb3.game.rendering.pitch import HEADER, PAD_REACH, PIXELS_A_UNIT, SIZE, empty_pitch, place_of
from rlgym_sb3.game.rendering.style import BACKDROP, CARD, CHALK, GOLD, GRASS, TEAMS, WHITE, mixed, write

_LIFT = 0.4 * PIXELS_A_UNIT
"""Whatever is in the air is drawn this much above its shadow, for each unit of height."""
_IN_THE_AIR = 150
_DEGREES_A_SPRITE = 5
_LONGEST_TRAIL = 48
_EMPTY_TANK = mixed(GRASS[0], CHALK, 0.35)
_MIDDLE = SIZE[0] // 2


@dataclass(frozen=True)
class FrameState:
    seconds: float
    score: tuple[int, int]
    positions: Array
    """The ball's, and then each car's."""
    velocities: Array
    forwards: Array
    """This and the next four have a row for each car."""
    is_orange: Array
    boost: Array
    is_boosting: Array
    is_demolished: Array
    is_pad_taken: Array

    @classmethod
    def of(cls, state: GameState, game_counts: Sequence[int]) -> "FrameState":
        """:param game_counts: A match's row of `Backend.game_counts`."""
        ticks, _, blue_goals, orange_goals = game_counts
        cars = list(state.cars.values())
        bodies = [state.ball, *(car.physics for car in cars)]
        return cls(
            ticks / TICKS_PER_SECOND,
            (blue_goals, orange_goals),
            np.array([body.position for body in bodies], float),
            np.array([body.linear_velocity for body in bodies], float),
            np.array([car.physics.forward for car in cars], float).reshape(-1, 3),
            np.array([car.is_orange for car in cars], bool),
            np.array([car.boost_amount for car in cars], float),
            np.array([car.is_boosting for car in cars], bool),
            np.array([car.is_demoed for car in cars], bool),
            np.asarray(state.boost_pad_timers) > 0,
        )

    def towards(self, later: "FrameState", seconds: float, is_same_episode: bool) -> "FrameState":
        """The moment at `seconds`, between two steps. What has been reset or has respawned coasts until then."""
        if seconds >= later.seconds:
            return later
        span, elapsed = later.seconds - self.seconds, seconds - self.seconds
        positions, forwards = self.positions + self.velocities * elapsed, self.forwards
        if is_same_episode:
            travel = later.positions - self.positions
            has_travelled = np.linalg.norm(travel, axis=1, keepdims=True) <= BALL_MAX_SPEED * span
            positions = np.where(has_travelled, self.positions + travel * elapsed / span, positions)
            forwards = forwards + (later.forwards - forwards) * elapsed / span
        return replace(self, seconds=seconds, positions=positions, forwards=forwards)


class Captions(NamedTuple):
    blue: str = ""
    orange: str = ""
    scorer: int | None = None
    """The team that has just scored."""


def paint(moment: FrameState, captions: Captions | None = None) -> Image.Image:
    image = empty_pitch(True).copy()
    _take_pads(image, moment.is_pad_taken)
    # Only an engine of the user's own can put a body nowhere.
    positions = np.nan_to_num(moment.positions).clip([-1e4, -1e4, 0], [1e4, 1e4, CEILING_Z])
    for body in np.argsort(positions[:, 2]).tolist():
        if body:
            _draw_car(image, moment, body - 1, *positions[body].tolist())
        else:
            _draw_ball(image, np.nan_to_num(moment.velocities[0]), *positions[0].tolist())
    _draw_header(image, moment, captions or Captions())
    return image


def _take_pads(image: Image.Image, is_taken: Array) -> None:
    for pad in np.flatnonzero(is_taken[: len(BOOST_LOCATIONS)]).tolist():
        across, down = map(round, place_of(*BOOST_LOCATIONS[pad][:2]))
        box = (across - PAD_REACH, down - PAD_REACH, across + PAD_REACH, down + PAD_REACH)
        image.paste(empty_pitch(False).crop(box), box)


def _draw_car(image: Image.Image, moment: FrameState, car: int, x: float, y: float, z: float) -> None:
    is_orange = bool(moment.is_orange[car])
    if moment.is_demolished[car]:
        _put(image, sprites.wreck(is_orange), *place_of(x, y))
        return
    across, down = _above_its_shadow(image, x, y, z)
    heading, half_length = _degrees(np.nan_to_num(moment.forwards[car])), round(12 + 4 * z / CEILING_Z)
    _put(image, sprites.car(is_orange, heading, half_length, bool(moment.is_boosting[car])), across, down)
    left, top = round(across) - 12, round(down) - half_length - 9
    image.paste(_EMPTY_TANK, (left, top, left + 24, top + 3))
    image.paste(GOLD, (left, top, left + round(0.24 * np.clip(np.nan_to_num(moment.boost[car]), 0, 100)), top + 3))


def _draw_ball(image: Image.Image, velocity: Array, x: float, y: float, z: float) -> None:
    height = max(0.0, z - BALL_RESTING_HEIGHT)
    across, down = _above_its_shadow(image, x, y, height)
    speed = min(1.0, 2 * math.hypot(*velocity[:2]) / BALL_MAX_SPEED)
    if length := 8 * round(speed * _LONGEST_TRAIL / 8):
        _put(image, sprites.trail(_degrees(velocity), length), across, down)
    radius = round(2 * (8 + 6 * height / CEILING_Z)) / 2
    _put(image, sprites.ball(radius), across, down)
    if height > _IN_THE_AIR:
        write(image, across, down - radius - 10, f"{z / UNREAL_UNITS_PER_METER:.0f} m", 11, WHITE, 0.5)


def _above_its_shadow(image: Image.Image, x: float, y: float, height: float) -> tuple[float, float]:
    across, down = place_of(x, y)
    _put(image, sprites.shadow(), across, down + 1)
    if height > _IN_THE_AIR:
        ImageDraw.Draw(image).line([(round(across), down), (round(across), down - height * _LIFT)], CHALK)
    return across, down - height * _LIFT


def _draw_header(image: Image.Image, moment: FrameState, captions: Captions) -> None:
    top, bottom, middle = 12, HEADER - 10, HEADER // 2 + 1
    image.paste(CARD, (_MIDDLE - 52, top, _MIDDLE + 52, bottom))
    minutes, seconds = divmod(int(moment.seconds), 60)
    clock = f"{minutes}:{seconds:02}" if captions.scorer is None else "GOAL"
    write(image, _MIDDLE, middle, clock, 22, WHITE if captions.scorer is None else TEAMS[captions.scorer], 0.5, 100)
    for team, side in enumerate((-1, 1)):
        centre = _MIDDLE + side * 80
        image.paste(TEAMS[team], (centre - 28, top, centre + 28, bottom))
        score = str(moment.score[team])
        write(image, centre, middle, score, min(24, 66 // len(score)), BACKDROP, 0.5)
        name = (captions.blue, captions.orange)[team]
        write(image, centre + side * 42, middle, name, 15, TEAMS[team], 1 - team, _MIDDLE - 136)


def _degrees(direction: Array) -> int:
    """Anticlockwise from the right of the picture."""
    return round(math.degrees(math.atan2(direction[0], direction[1])) / _DEGREES_A_SPRITE) * _DEGREES_A_SPRITE


def _put(image: Image.Image, sprite: Image.Image, across: float, down: float) -> None:
    image.paste(sprite, (round(across - sprite.width / 2), round(down - sprite.height / 2)), sprite)
