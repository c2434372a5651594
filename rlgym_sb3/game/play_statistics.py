"""The figures that say how a team plays. The Rust core counts the totals that they are made from."""

from collections.abc import Iterable
from typing import NamedTuple

from rlgym.rocket_league.common_values import TICKS_PER_SECOND

from rlgym_sb3 import _core

TOTALS: tuple[str, ...] = tuple(_core.PLAY_TOTALS)
"""The names of the columns of a team's totals. Each is a plain sum, so rows can be added and subtracted."""

_TICKS_PER_MINUTE = 60 * TICKS_PER_SECOND


class Statistic(NamedTuple):
    label: str
    """Short enough for a table or a chart."""
    form: str
    """A format spec."""
    meaning: str


class _Ratio(NamedTuple):
    """How a statistic follows from two of the totals."""

    numerator: str
    denominator: str
    scale: float = 1


def _per_minute(total: str) -> _Ratio:
    return _Ratio(total, "team_ticks", _TICKS_PER_MINUTE)


_DEFINITIONS: dict[str, tuple[_Ratio, Statistic]] = {
    "possession": (
        _Ratio("possession_ticks", "contested_ticks"),
        Statistic(
            "possession", ".0%", "The team's share of the time in which one team alone had touched the ball last."
        ),
    ),
    "touches_per_minute": (
        _per_minute("touches"),
        Statistic("touches a minute", ".1f", "The team's touches of the ball, where unbroken contact counts as one."),
    ),
    "goals_per_minute": (
        _per_minute("goals"),
        Statistic("goals a minute", ".2f", "The goals for the team, including the other team's own goals."),
    ),
    "shots_per_minute": (
        _per_minute("shots"),
        Statistic("shots a minute", ".2f", "The team's touches that send the ball fast and on target."),
    ),
    "saves_per_minute": (
        _per_minute("saves"),
        Statistic("saves a minute", ".2f", "The team's touches that turn a shot away from its goal."),
    ),
    "demolitions_per_minute": (
        _per_minute("demolitions"),
        Statistic("demolitions a minute", ".2f", "The opposing cars that the team demolishes."),
    ),
    "boost_held": (
        _Ratio("boost", "car_ticks"),
        Statistic("boost held", ".0f", "The mean boost in a car's tank, from 0 to 100."),
    ),
    "boost_collected_per_minute": (
        _per_minute("boost_collected"),
        Statistic("boost collected a minute", ".0f", "The boost from pads that fits in the tanks of the team's cars."),
    ),
    "speed": (
        _Ratio("speed", "car_ticks"),
        Statistic("speed", ".0f", "A car's mean speed in units a second, where 2,300 is the most."),
    ),
    "time_in_air": (
        _Ratio("air_ticks", "car_ticks"),
        Statistic("time in the air", ".0%", "The share of a car's time with fewer than three wheels on a surface."),
    ),
    "touch_height": (
        _Ratio("touch_height", "touches"),
        Statistic("touch height", ".0f", "The mean height of the ball at the team's touches, where 93 is the floor."),
    ),
    "kickoffs_won": (
        _Ratio("kickoffs_won", "kickoffs"),
        Statistic(
            "kickoffs won",
            ".0%",
            "The share of kickoffs whose ball is on the other team's side two seconds after the first touch.",
        ),
    ),
    "time_in_defensive_third": (
        _Ratio("defensive_ticks", "car_ticks"),
        Statistic("defensive third", ".0%", "The share of a car's time in the third of the field with its own goal."),
    ),
    "time_in_middle_third": (
        _Ratio("middle_ticks", "car_ticks"),
        Statistic("middle third", ".0%", "The share of a car's time in the middle third of the field."),
    ),
    "time_in_attacking_third": (
        _Ratio("attacking_ticks", "car_ticks"),
        Statistic("attacking third", ".0%", "The share of a car's time in the third of the field that it attacks."),
    ),
    "ball_distance": (
        _Ratio("ball_distance", "field_ticks"),
        Statistic("distance to the ball", ".0f", "The mean distance from the ball to the team's nearest car."),
    ),
}

STATISTICS: dict[str, Statistic] = {key: statistic for key, (_, statistic) in _DEFINITIONS.items()}


def figures_of(totals: Iterable[float]) -> dict[str, float | None]:
    """Each of `STATISTICS`, or None where there is nothing to measure it from.

    :param totals: One team's row of `TOTALS`, or a sum of such rows.
    """
    sums = dict(zip(TOTALS, map(float, totals), strict=True))
    return {
        key: scale * sums[numerator] / sums[denominator] if sums[denominator] > 0 else None
        for key, ((numerator, denominator, scale), _) in _DEFINITIONS.items()
    }
