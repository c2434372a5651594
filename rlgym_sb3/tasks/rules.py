"""The cars' bodies, and the changes that a task can make to the game."""

import reprlib
from typing import Annotated, Any

from pydantic import Field

from rlgym_sb3.common.errors import unknown_name
from rlgym_sb3.common.validation import Real
from rlgym_sb3.tasks.part import Fraction, Model

HITBOXES = ("octane", "dominus", "plank", "breakout", "hybrid", "merc")
"""In the order of RLGym's `hitbox_type`."""
BOOST_RULES = {"boost_strength", "boost_recharge", "boost_pads"}
"""The mutators that only our engine plays. They are its arguments."""


class Mutators(Model):
    """RLGym's own engine can play only the first three."""

    gravity: Annotated[Real, Field(ge=-10, le=10)] = 1.0
    """A multiple of the game's."""
    boost_consumption: Annotated[Real, Field(ge=0, le=100)] = 1.0
    """A multiple of the game's. 0 is endless boost, for a car that has some."""
    dodge_deadzone: Fraction = 0.5
    """The stick input above which a second jump is a flip."""
    boost_strength: Annotated[Real, Field(ge=0, le=100)] = 1.0
    """A multiple of the game's acceleration."""
    boost_recharge: Annotated[Real, Field(ge=0, le=1000)] = 0.0
    """Boost that each car regains each second, from a quarter of a second after it last boosted."""
    boost_pads: bool = True
    """Whether pads give boost."""


def read_hitboxes(written: Any) -> tuple[str, ...]:
    names = written if isinstance(written, list | tuple) else [written]
    if not names or not all(isinstance(name, str) for name in names):
        raise ValueError(f"should be one or more of {', '.join(HITBOXES)}, not {reprlib.repr(written)}")
    for name in names:
        if name.lower() not in HITBOXES:
            raise ValueError(unknown_name("hitbox", name, HITBOXES))
    return tuple(name.lower() for name in names)
