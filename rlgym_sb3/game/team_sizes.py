"""How many cars each team has, in one match or in a mix of matches."""

import math
import re
import reprlib
import warnings
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, TypeVar

K = TypeVar("K")

MAX_TEAM = 5  # A kickoff has five places.

TeamSize = tuple[int, int]
"""The cars of blue and of orange."""


def read_shapes(written: Any) -> dict[TeamSize, float]:
    """Each shape's relative frequency, from 2, "2v1", (2, 1), a list of those, or a dict of those and frequencies."""
    if isinstance(written, list) and len(written) == 2 and all(map(_is_whole, written)):
        a, b = written
        raise ValueError(f"{written} is ambiguous: write '{a}v{b}' for uneven teams, or ['{a}v{a}', '{b}v{b}'] to mix")
    if isinstance(written, Mapping):
        pairs = list(written.items())
    else:
        pairs = [(shape, 1) for shape in (written if isinstance(written, list) else [written])]
    shapes: dict[TeamSize, float] = {}
    for key, frequency in pairs:
        shape = _read_shape(key)
        if isinstance(frequency, bool) or not isinstance(frequency, Real) or not 0 <= float(frequency) <= 1e9:
            raise ValueError(f"the frequency of {name_of(shape)} should be 0 or more, not {reprlib.repr(frequency)}")
        if frequency:
            shapes[shape] = shapes.get(shape, 0) + float(frequency)
    if not shapes:
        raise ValueError("at least one team size needs a frequency above 0")
    return shapes


def plainest_form(shapes: Mapping[TeamSize, float]) -> int | str | dict[str, float]:
    if len(shapes) > 1:
        return {name_of(shape): frequency for shape, frequency in shapes.items()}
    [(blue, orange)] = shapes
    return blue if blue == orange else name_of((blue, orange))


def name_of(shape: TeamSize) -> str:
    return f"{shape[0]}v{shape[1]}"


def main_shape(shapes: Mapping[TeamSize, float]) -> TeamSize:
    """The commonest, of those with two teams if there are any."""
    return max(shapes, key=lambda shape: (min(shape) > 0, shapes[shape]))


def allot_matches(shapes: Mapping[TeamSize, float], n_matches: int) -> dict[TeamSize, int]:
    """Each shape's number of matches, as near to its share as whole numbers allow."""
    counts = apportion(shapes, n_matches)
    if unplayed := [name_of(shape) for shape, count in counts.items() if not count]:
        warnings.warn(
            f"{', '.join(unplayed)} is too rare to earn one of {n_matches} matches, so it will not be played. "
            "Use more matches.",
            stacklevel=5,
        )
    return {shape: count for shape, count in counts.items() if count}


def apportion(weights: Mapping[K, float], count: int) -> dict[K, int]:
    """Divide `count` in proportion to the weights. What rounding down leaves goes to the largest remainders."""
    total = sum(weights.values())
    owed = {key: count * weight / total for key, weight in weights.items()}
    counts = {key: math.floor(share) for key, share in owed.items()}
    for key in sorted(weights, key=lambda key: counts[key] - owed[key])[: count - sum(counts.values())]:
        counts[key] += 1
    return counts


def _read_shape(written: Any) -> TeamSize:
    sizes = written
    if isinstance(written, str) and (found := re.fullmatch(r"([0-9]{1,9})(?: ?vs? ?([0-9]{1,9}))?", written.lower())):
        sizes = (int(found[1]), int(found[2] or found[1]))
    elif _is_whole(written):
        sizes = (written, written)
    if not (isinstance(sizes, tuple | list) and len(sizes) == 2 and all(map(_is_whole, sizes))):
        raise ValueError(f"should be a size such as 2, '2v1' or '1v0', or a mix of those, not {reprlib.repr(written)}")
    if min(sizes) < 0 or not 1 <= max(sizes) <= MAX_TEAM:
        raise ValueError(f"a match needs a car, and a team has at most {MAX_TEAM}, not {written!r}")
    return int(sizes[0]), int(sizes[1])


def _is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)
