"""What a car sees. docs/reference/observations.md lists every index."""

import math
from collections.abc import Sequence
from numbers import Real as Number
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field
from rlgym.api import ObsBuilder
from rlgym.rocket_league.obs_builders import DefaultObs

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.validation import Real, Whole
from rlgym_sb3.game.team_sizes import MAX_TEAM
from rlgym_sb3.tasks.part import Hooked, P, Part
from rlgym_sb3.twins.advanced import CAR_FEATURES, AdvancedObs
from rlgym_sb3.twins.ball_prediction import BallPredictionObs, Frame, ticks_of
from rlgym_sb3.twins.compact import CompactObs, FurtherCarsObs
from rlgym_sb3.twins.default_v1 import DefaultV1Obs
from rlgym_sb3.twins.details import DetailsObs
from rlgym_sb3.twins.entities import PAD_COUNT, WIDTH, EntitiesObs
from rlgym_sb3.twins.info_observations import PreviousActionObs, ScoreboardObs
from rlgym_sb3.twins.joined_observations import HookObs
from rlgym_sb3.twins.observations import RelativeDefaultObs, RelativeObs
from rlgym_sb3.twins.places import ShuffledObs

Padding = Annotated[Whole, Field(ge=0, le=2 * MAX_TEAM)]
Scale = Annotated[Real, Field(ge=-1e6, le=1e6)]
Scales = Annotated[
    tuple[Scale, Scale, Scale],
    BeforeValidator(lambda value: [value] * 3 if isinstance(value, Number | str) else value),
]
Shuffle = Annotated[
    bool,
    Field(description="Team-mates' places are in a random order in each episode of training, and so are opponents'."),
]


def _check_rising(seconds: tuple[float, ...]) -> tuple[float, ...]:
    if not seconds:  # pydantic's `min_length` would also complain of a list whose only time is out of range.
        raise ValueError("should have at least one time")
    if (ticks := ticks_of(seconds)) != sorted(set(ticks)):
        raise ValueError(f"each time should be at least a tick later than the one before, not {list(seconds)}")
    return seconds


Times = Annotated[
    tuple[Annotated[Real, Field(ge=0.005, le=6)], ...],
    Field(max_length=120),
    BeforeValidator(lambda value: [value] if isinstance(value, Number | str) else value),
    AfterValidator(_check_rising),
]


class Observation(Part):
    kind: ClassVar[str] = "observation"

    @classmethod
    def members(cls: type[P]) -> dict[str, type[P]]:
        kinds: list[Any] = [*Padded.__subclasses__(), *Observation.__subclasses__()]
        return {kind.type_name(): kind for kind in kinds if kind.__module__ == __name__ and kind is not Padded}

    @property
    def reflects_actions(self) -> bool:
        return False

    def padded_for(self, largest_team: int) -> "Observation":
        """With its padding worked out."""
        return self

    def entity_shape(self) -> tuple[int, int] | None:
        """(entities, features of each) if it is a table of entities. Its padding must have been worked out.

        Feature 0 of an entity is 1 if it is present, and all are 0 if it is not. Entity 0 is the car itself.
        """
        return None

    def unshuffled(self) -> "Observation":
        """As an agent plays it. A policy that was trained on every order of the other cars can play on any."""
        return self

    def to_rlgym(self) -> ObsBuilder:
        """An RLGym observation builder that gives the same."""
        raise NotImplementedError


class Padded(Observation):
    """The base of the observations that end with a place for each other car."""

    shorthand: ClassVar[str | None] = "padding"
    left_out_at_default: ClassVar[tuple[str, ...]] = ("shuffle",)
    place_width: ClassVar[int]

    padding: Padding | None = None
    shuffle: Shuffle = False

    def padded_for(self, largest_team: int) -> "Padded":
        return self.replace(padding=largest_team) if self.padding is None else self

    def unshuffled(self) -> "Padded":
        return self.replace(shuffle=False)

    def to_rlgym(self) -> ObsBuilder:
        return ShuffledObs(self._builder(), self.place_width) if self.shuffle else self._builder()

    def _builder(self) -> ObsBuilder:
        raise NotImplementedError


class Default(Padded):
    """RLGym's `DefaultObs`: 52 features, and 20 for each car's place."""

    left_out_at_default: ClassVar[tuple[str, ...]] = ("frame", "shuffle")
    place_width: ClassVar[int] = 20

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
    frame: Literal["team", "car"] = "team"
    """That of the ball and the other cars. `car` gives rlgym-tools' `RelativeDefaultObs`."""
    shuffle: Shuffle = False

    def _builder(self) -> DefaultObs:
        settings: dict[str, Any] = {name: np.array(value) for name, value in self if name.endswith("_coef")}
        return (DefaultObs if self.frame == "team" else RelativeDefaultObs)(self.padding or None, **settings)


class DefaultV1(Padded):
    """The `DefaultObs` of RLGym v1, GigaLearn and RLGymPPO_CPP: 51 features, and 19 for each car's place."""

    place_width: ClassVar[int] = DefaultV1Obs.CAR_FEATURES

    padding: Padding | None = None
    """Each team is filled with zeros to this size. 0 is no padding, and none is the task's largest team."""
    pos_coef: Scales = 1 / 2300  # type: ignore[assignment]
    """Multiplies positions: one number, or x, y and z. The C++ trainers divide by 4096, 5120 and 2044."""
    lin_vel_coef: Scales = 1 / 2300  # type: ignore[assignment]
    """Multiplies velocities."""
    ang_vel_coef: Scales = 1 / math.pi  # type: ignore[assignment]
    """Multiplies spins. The C++ trainers divide by 5.5."""
    shuffle: Shuffle = False

    def _builder(self) -> DefaultV1Obs:
        return DefaultV1Obs(self.padding or None, self.pos_coef, self.lin_vel_coef, self.ang_vel_coef)


class Relative(Padded):
    """The ball, the goals and the other cars in the car's own frame. One policy can play 1v1 to 3v3 with it."""

    place_width: ClassVar[int] = 16

    padding: Padding | None = None
    """Each team is filled with zeros to this size. 0 is no padding, and none is 3, or the task's largest team."""
    shuffle: Shuffle = False

    def padded_for(self, largest_team: int) -> Padded:
        return super().padded_for(max(3, largest_team))

    def _builder(self) -> RelativeObs:
        return RelativeObs(self.padded_for(0).padding or None)


class Advanced(Padded):
    """GigaLearn's `AdvancedObs`: 51 features with the previous action among them, and 29 for each car's place."""

    place_width: ClassVar[int] = CAR_FEATURES

    padding: Padding | None = None
    """Each team is filled with zeros to this size. 0 is no padding, and none is the task's largest team."""
    opposite_pad_timers: bool = True
    """As in GigaLearn, a taken pad shows the timer of the opposite pad. False shows its own, which tells a bot more."""
    shuffle: Shuffle = False

    def _builder(self) -> AdvancedObs:
        return AdvancedObs(self.padding or None, self.opposite_pad_timers)


class Entities(Padded):
    """The car, the ball, the other cars and optionally the pads, as rows of 32 features, for attention."""

    place_width: ClassVar[int] = WIDTH

    padding: Annotated[Whole, Field(ge=1, le=2 * MAX_TEAM)] | None = None
    """Each team is filled with rows of zeros to this size. None is the task's largest team."""
    pads: bool = False
    """Each of the 34 boost pads has a row too."""
    shuffle: Shuffle = False

    def padded_for(self, largest_team: int) -> Padded:
        if self.padding is not None and self.padding < largest_team:
            raise UsageError(f"entities: a padding of {self.padding} has no room for a team of {largest_team}")
        return super().padded_for(largest_team)

    def entity_shape(self) -> tuple[int, int]:
        if self.padding is None:
            raise UsageError(
                "entities: the shape depends on the padding. Take the part from task.padded_observation()."
            )
        return 1 + 2 * self.padding + PAD_COUNT * self.pads, WIDTH

    def _builder(self) -> EntitiesObs:
        return EntitiesObs(self.padding, self.pads)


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


class Details(Observation):
    """What `compact` leaves out: the car's timers, the ball's spin and course, an opponent's pose, and more pads."""

    def to_rlgym(self) -> DetailsObs:
        return DetailsObs()


class FurtherCars(Observation):
    """The team-mates and opponents that `compact` leaves out by default, as it would see them."""

    shorthand: ClassVar[str | None] = "padding"

    padding: Annotated[Whole, Field(ge=2, le=MAX_TEAM)] = 3
    """The team size that there are places for. Of larger teams, it sees the cars that are nearest to the ball."""

    def to_rlgym(self) -> FurtherCarsObs:
        return FurtherCarsObs(self.padding)


class BallPrediction(Observation):
    """Where the ball will be if no car touches it, with its bounces. It stops once it is a goal."""

    shorthand: ClassVar[str | None] = "seconds"

    seconds: Times = (0.25, 0.5, 1.0, 2.0, 3.0)
    """The times ahead, in rising order, up to 6 seconds. Each is rounded to a tick."""
    frame: Frame = "both"
    """Whether the ball is seen on the field, from the car, or in both ways."""
    velocities: bool = False
    """Each position is followed by the ball's velocity."""

    def for_core(self) -> dict[str, Any]:
        return {**self.stored(), "ticks": ticks_of(self.seconds)}

    def to_rlgym(self) -> BallPredictionObs:
        return BallPredictionObs(self.seconds, self.frame, self.velocities)


class PreviousAction(Observation):
    """The 8 controls that the car last chose, even if the action delay still holds them back."""

    def to_rlgym(self) -> PreviousActionObs:
        return PreviousActionObs()


class Scoreboard(Observation):
    """The lead of the car's team, the time that is left, and whether it is overtime."""

    def to_rlgym(self) -> ScoreboardObs:
        return ScoreboardObs()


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
