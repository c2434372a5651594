"""How an episode begins. A set piece (shot, save, aerial) goes to any one car, and the others are placed at random."""

import json
from dataclasses import dataclass
from numbers import Real as Number
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, PlainValidator, model_validator
from rlgym.api import StateMutator

from rlgym_sb3.common.validation import Real
from rlgym_sb3.game import hooks
from rlgym_sb3.tasks.part import Fraction, Hooked, Part
from rlgym_sb3.tasks.state_bank import StateBank
from rlgym_sb3.twins.starts import StartTwin

Frequency = Annotated[Real, Field(ge=0, le=1e9)]
Span = Annotated[
    tuple[Real, Real], BeforeValidator(lambda value: [value] * 2 if isinstance(value, Number | str) else value)
]


@dataclass(frozen=True)
class Within:
    """The limits of a span: those for which the Rust core is tested to give a legal state."""

    least: float
    most: float


class Start(Part):
    kind: ClassVar[str] = "start"
    shorthand: ClassVar[str | None] = "weight"

    weight: Frequency = 1.0
    """How often it is drawn, relative to the others."""

    @model_validator(mode="after")
    def _check_spans(self) -> "Start":
        for name, field in type(self).model_fields.items():
            for limits in (limits for limits in field.metadata if isinstance(limits, Within)):
                low, high = getattr(self, name)
                if not limits.least <= low <= high <= limits.most:
                    raise ValueError(
                        f"{name}: should be a least and a most from {limits.least:g} to {limits.most:g}, "
                        f"not [{low:g}, {high:g}]"
                    )
        return self

    def cars(self) -> int | None:
        """The only number of cars that it serves, if there is one."""
        return None

    def to_rlgym(self, label: str | None = None) -> StateMutator:
        """An RLGym state mutator that draws the same kind of state. It must follow one that adds the cars."""
        label = label or self.label()
        return StartTwin(self, label, json.dumps(self.for_core()), self.hook(label), self.cars())


class Kickoff(Start):
    """RLGym's kickoff."""

    shift: Annotated[Real, Field(ge=0, le=400)] = 0.0
    """The ball and each car are moved by up to this along both axes of the floor. Duels have 200."""


class Random(Start):
    """The ball and the cars anywhere on the open floor, moving in any direction, with any boost."""

    ball_speed: Annotated[Span, Within(0, 6000)] = (0, 1200)
    """Along the floor."""
    car_speed: Annotated[Span, Within(0, 2300)] = (0, 1400)
    """Forwards."""
    airborne_ball: Fraction = 0.3
    """The share of starts in which the ball is up to 1,000 high."""


class Shot(Start):
    """A resting ball before the opponents' goal, and the car behind it, not quite lined up."""

    goal_distance: Annotated[Span, Within(1500, 5000)] = (1500, 3500)
    """From the ball to the goal."""
    car_distance: Annotated[Span, Within(350, 3000)] = (600, 1500)
    """From the car to the ball."""


class Save(Start):
    """A ball in flight towards the car's own goal, and the car at rest on the far side of that goal."""

    goal_distance: Annotated[Span, Within(1500, 5000)] = (2500, 4500)
    """From the ball to the goal."""
    seconds: Annotated[Span, Within(0.9, 3.5)] = (1.6, 2.4)
    """Until the ball would cross the line, were there no drag."""
    height: Annotated[Span, Within(100, 550)] = (100, 250)
    """At which it would."""


class Aerial(Start):
    """A rising ball in the opponents' half, and the car driving towards it with a full tank."""

    height: Annotated[Span, Within(300, 1900)] = (600, 1200)
    """The top of the ball's flight."""
    car_distance: Annotated[Span, Within(350, 3000)] = (1000, 2000)
    """From the car to the spot under the ball."""


class States(Start):
    """One of your own states, drawn evenly. It serves only matches with its number of cars."""

    source: Annotated[Any, PlainValidator(StateBank.read)]
    """An array of (states, 9 + 13 x cars), a .npy or .npz file of one, or a list of RLGym's `GameState`s."""

    def cars(self) -> int:
        return int(self.source.cars)

    def stored(self) -> dict[str, Any]:
        return {"type": self.type_name(), "weight": self.weight, "source": self.source}

    def for_core(self) -> dict[str, Any]:
        return {"type": Kickoff.type_name(), "weight": self.weight, "cars": self.cars()}

    def hook(self, label: str) -> hooks.Hook:
        return hooks.Hook(f"the start {label!r}", self.source.draw)


class Hook(Hooked, Start):
    """A function that edits, in place, the states of the matches that are about to begin."""

    base: Literal["kickoff", "random", "shot", "save", "aerial"] = "kickoff"
    """The start that it is given to edit."""

    def for_core(self) -> dict[str, Any]:
        return Start.members()[self.base](weight=self.weight).for_core()
