"""What a car sees. docs/reference/observations.md lists every index."""

import math
from collections.abc import Sequence
from numbers import Real as Number
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import BeforeValidator, Field
from rlgym.api import ObsBuilder
from rlgym.rocket_league.obs_builders import DefaultObs

from rlgym_sb3.common.validation import Real, Whole
from rlgym_sb3.game.team_sizes import MAX_TEAM
from rlgym_sb3.tasks.part import Hooked, Part
from rlgym_sb3.twins.compact import CompactObs
from rlgym_sb3.twins.joined_observations import HookObs
from rlgym_sb3.twins.observations import RelativeObs

Padding = Annotated[Whole, Field(ge=0, le=2 * MAX_TEAM)]
Scale = Annotated[Real, Field(ge=-1e6, le=1e6)]
Scales = Annotated[
    tuple[Scale, Scale, Scale],
    BeforeValidator(lambda value: [value] * 3 if isinstance(value, Number | str) else value),
]


class Observation(Part):
    kind: ClassVar[str] = "observation"

    @property
    def reflects_actions(self) -> bool:
        return False

    def padded_for(self, largest_team: int) -> "Observation":
        """With its padding worked out."""
        return self

    def to_rlgym(self) -> ObsBuilder:
        """An RLGym observation builder that gives the same."""
        raise NotImplementedError


class Default(Observation):
    """RLGym's `DefaultObs`: 52 features, and 20 for each car's place."""

    shorthand: ClassVar[str | None] = "padding"

    padding: Padding | None = None
    """Each team is filled with zeros to this size. 0 is no padding, and none is the task's largest team."""
    pos_coef: Scales = 1 / 2300  # type: ignore[assignment]
    """Multiplies positions: one number, or x, y and z."""
    lin_vel_coef: Scales = 1 / 2300  # type: ignore[assignment]
    """Multiplies velocities."""
    ang_vel_coef: Scales = 1 / math.pi  # type: ignore[assignment]
    """Multiplies spins."""
    pad_timer_coef: Scale = 0.1
    """Multiplies the pads' timers."""
    boost_coef: Scale = 0.01
    """Multiplies boost."""

    def padded_for(self, largest_team: int) -> "Default":
        return self.replace(padding=largest_team) if self.padding is None else self

    def to_rlgym(self) -> DefaultObs:
        scales: dict[str, Any] = {name: np.array(value) for name, value in self if name != "padding"}
        return DefaultObs(self.padding or None, **scales)


class Relative(Observation):
    """The ball, the goals and the other cars in the car's own frame. One policy can play 1v1 to 3v3 with it."""

    shorthand: ClassVar[str | None] = "padding"

    padding: Padding | None = None
    """Each team is filled with zeros to this size. 0 is no padding, and none is 3, or the task's largest team."""

    def padded_for(self, largest_team: int) -> "Relative":
        return self.replace(padding=max(3, largest_team)) if self.padding is None else self

    def to_rlgym(self) -> RelativeObs:
        return RelativeObs(self.padded_for(0).padding or None)


class Compact(Observation):
    """What a small network needs to aim: angles, a forecast of the ball, and the cars that are nearest to it."""

    shorthand: ClassVar[str | None] = "others"

    others: Annotated[Whole, Field(ge=0, le=MAX_TEAM)] = 1
    """How many team-mates it sees, and how many opponents. The size does not depend on the teams."""
    symmetric: bool = False
    """A car at negative x sees the pitch reflected in all parts of the observation. Its actions are reflected back."""
    reflects_other_parts: bool | None = None
    """False is only for a policy that was trained with the other parts unreflected, as release 0.1.0 left them."""

    @property
    def reflects_actions(self) -> bool:
        return self.symmetric

    def stored(self) -> dict[str, Any]:
        return {key: value for key, value in super().stored().items() if value is not None}

    def to_rlgym(self) -> CompactObs:
        twin = CompactObs(self.others, self.symmetric)
        twin.reflects_other_parts = self.symmetric and self.reflects_other_parts is not False
        return twin


class Hook(Hooked, Observation):
    """A function that returns (matches, cars, features)."""

    def to_rlgym(self) -> HookObs:
        return HookObs(self, self.hook(self.label()))


def with_reflection(parts: Sequence[Observation], reflects_other_parts: bool) -> list[Observation]:
    """With this value in each symmetric part that stands beside others and has none of its own.

    A task fills in True before it is stored. So where a stored observation has none, it was trained with False.
    """

    def is_open(part: Observation) -> bool:
        return len(parts) > 1 and isinstance(part, Compact) and part.symmetric and part.reflects_other_parts is None

    return [part.replace(reflects_other_parts=reflects_other_parts) if is_open(part) else part for part in parts]


def reflects_all(parts: Sequence[Observation]) -> bool:
    """Whether, of parts that `with_reflection` has filled in, a symmetric one has the others reflected too."""
    return len(parts) > 1 and any(
        isinstance(part, Compact) and part.symmetric and part.reflects_other_parts for part in parts
    )
