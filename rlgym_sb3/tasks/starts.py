"""How an episode begins. A set piece (shot, save, aerial, wall, dribble) goes to any one car, and the others are placed
at random.
"""

import json
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from numbers import Real as Number
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import BeforeValidator, Field, PlainValidator, model_validator
from rlgym.api import StateMutator

from rlgym_sb3 import _core
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.validation import Real, Whole
from rlgym_sb3.game import hooks
from rlgym_sb3.game.batch_state import BatchState
from rlgym_sb3.game.team_sizes import TeamSize
from rlgym_sb3.tasks.part import Fraction, Hooked, Part
from rlgym_sb3.tasks.replay_folder import ReplayFolder, Sampling
from rlgym_sb3.tasks.state_bank import StateBank
from rlgym_sb3.tasks.state_source import CoreTable
from rlgym_sb3.tasks.training_packs import TrainingPacks
from rlgym_sb3.twins.starts import StartTwin

Frequency = Annotated[Real, Field(ge=0, le=1e9)]
Span = Annotated[
    tuple[Real, Real], BeforeValidator(lambda value: [value] * 2 if isinstance(value, Number | str) else value)
]
Mirror = Annotated[
    Literal["none", "sides", "teams", "both"],
    BeforeValidator(lambda value: "both" if value is True else "none" if value is False or value is None else value),
]


@dataclass(frozen=True)
class Within:
    """The limits of a span: those for which the Rust core is tested to give a legal state."""

    least: float
    most: float


class Start(Part):
    kind: ClassVar[str] = "start"
    shorthand: ClassVar[str | None] = "weight"
    left_out_at_default: ClassVar[tuple[str, ...]] = ("mirror",)

    weight: Frequency = 1.0
    """How often it is drawn, relative to the others."""
    mirror: Mirror = "none"
    """`sides` swaps left and right in half of the starts. `teams` swaps the two teams' places in half of them, if the
    teams are of one size. `both`, or true, does each."""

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

    def serves(self, team_size: TeamSize) -> bool:
        """Whether it can begin a match of (blue cars, orange cars)."""
        return self.cars() in (None, sum(team_size))

    def tables(self, team_sizes: Collection[TeamSize]) -> list[CoreTable]:
        """The recorded states that the Rust core draws it from, for matches of these sizes."""
        return []

    def stored(self) -> dict[str, Any]:
        """A `source` stays as it is, since its form in a file depends on where that file is."""
        settings = {"type": self.type_name(), **self.model_dump(mode="json", exclude={"source", *self._left_out()})}
        return settings | {name: value for name, value in self if name == "source"}

    def to_rlgym(self, label: str | None = None) -> StateMutator:
        """An RLGym state mutator that draws the same kind of state. It must follow one that adds the cars."""
        label = label or self.label()
        return StartTwin(self, label, json.dumps(self.for_core()), self.hook(label), self.cars())

    def _with_mirror(self, hook: hooks.Hook) -> hooks.Hook:
        """The core cannot mirror a state that a hook has yet to write."""
        if self.mirror == "none":
            return hook
        return hook._replace(function=partial(_edit_and_mirror, hook.function, self.mirror))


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


class Air(Start):
    """The ball and every car anywhere in the air, moving and turning in any direction. Each car has its flip."""

    height: Annotated[Span, Within(100, 1944)] = (400, 1600)
    """Of the ball and of each car."""
    ball_speed: Annotated[Span, Within(0, 6000)] = (0, 800)
    """In any direction."""
    car_speed: Annotated[Span, Within(0, 2300)] = (300, 1400)
    """In any direction."""
    spin: Annotated[Span, Within(0, 5.5)] = (0, 2)
    """Of the ball and of each car, in radians a second."""
    boost: Annotated[Span, Within(0, 100)] = (30, 100)
    """Of each car."""
    aimed: Fraction = 0.7
    """The share of starts in which one car flies straight at the ball, nose first."""
    car_distance: Annotated[Span, Within(350, 3000)] = (500, 1500)
    """From that car to the ball, along the floor."""


class Wall(Start):
    """A ball that rolls along a side wall, and the car driving after it on that wall with a full tank."""

    ball_speed: Annotated[Span, Within(0, 6000)] = (300, 1000)
    """Level or upwards."""
    car_speed: Annotated[Span, Within(0, 2300)] = (700, 1500)
    """Of each car on a wall."""
    car_distance: Annotated[Span, Within(350, 3000)] = (400, 1200)
    """From the car to the ball."""
    others_on_walls: Fraction = 0.5
    """The share of the other cars that drive on some wall too. The rest are on the floor."""


class Dribble(Start):
    """The car driving upfield with a full tank, and the ball on its roof at the same speed, or falling towards it."""

    left_out_at_default: ClassVar[tuple[str, ...]] = ("mirror", "fall_seconds", "drift", "defended")

    speed: Annotated[Span, Within(0, 2300)] = (400, 1200)
    """Of the car and the ball."""
    offset: Annotated[Real, Field(ge=0, le=40)] = 10.0
    """The ball is up to this far from the middle of the roof, along the car and across it."""
    fall_seconds: Annotated[Span, Within(0, 2)] = (0, 0)
    """How long the ball takes to fall to the roof under the usual gravity, so that the car must catch it."""
    drift: Annotated[Real, Field(ge=0, le=1000)] = 600.0
    """A falling ball's speed over the ground differs from the car's by up to this, for each second of the fall."""
    defended: Fraction = 0.0
    """The share of the starts in which the opponents are between the ball and their goal."""


class TrainingPack(Start):
    """Any shot of any of the game's training packs, for any one car, with a full tank. One opponent stands in goal, and
    the other cars in their own halves.
    """

    source: Annotated[Any, PlainValidator(TrainingPacks.read)] = None
    """A .json or .jsonl file of packs as rlgym-tools writes them, plain or in .gz, or a list of such packs. By default
    it is the file that comes with rlgym-tools."""
    select: Annotated[tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)] = ()
    """Codes, titles, tags, types or difficulties. If there are any, only the packs that have one of them are used."""

    @model_validator(mode="after")
    def _check_selection(self) -> "TrainingPack":
        self.source.shots(self.select)
        return self

    def tables(self, team_sizes: Collection[TeamSize]) -> list[CoreTable]:
        return [self.source.shots(self.select)[0]]

    def stored(self) -> dict[str, Any]:
        """Another machine has rlgym-tools in another place."""
        return super().stored() | ({"source": None} if self.source.is_installed() else {})

    def for_core(self) -> dict[str, Any]:
        return self.stored() | {"source": None, "pack_ends": self.source.shots(self.select)[1]}


class Replays(Start):
    """A moment of a real Soccar game, drawn evenly. It serves the team sizes that the replays have."""

    source: Annotated[Any, PlainValidator(ReplayFolder.read)]
    """A folder of .replay files, with the folders within it, or one such file."""
    interval: Annotated[Real, Field(ge=0, le=60)] = 1.0
    """The seconds of play between the states that are taken from a replay. 0 takes every frame."""
    max_states: Annotated[Whole, Field(ge=1, le=10_000_000)] = 100_000
    """For each team size. If the replays have more, this many are kept, spaced evenly through all of them."""

    def serves(self, team_size: TeamSize) -> bool:
        return bool(self.source.tables([team_size], Sampling(self.interval, self.max_states)))

    def tables(self, team_sizes: Collection[TeamSize]) -> list[CoreTable]:
        tables: list[CoreTable] = self.source.tables(team_sizes, Sampling(self.interval, self.max_states))
        if not tables:
            raise UsageError(self.source.lack_of(team_sizes), key="starts")
        return tables

    def for_core(self) -> dict[str, Any]:
        return self.stored() | {"source": None}


class States(Start):
    """One of your own states, drawn evenly. It serves only matches with its number of cars."""

    source: Annotated[Any, PlainValidator(StateBank.read)]
    """An array of (states, 9 + 13 x cars), a .npy or .npz file of one, or a list of RLGym's `GameState`s."""

    def cars(self) -> int:
        return int(self.source.cars)

    def for_core(self) -> dict[str, Any]:
        return {"type": Kickoff.type_name(), "weight": self.weight, "cars": self.cars()}

    def hook(self, label: str) -> hooks.Hook:
        return self._with_mirror(hooks.Hook(f"the start {label!r}", self.source.draw))


class Hook(Hooked, Start):
    """A function that edits, in place, the states of the matches that are about to begin."""

    base: Literal["kickoff", "random", "shot", "save", "aerial", "air", "wall", "dribble"] = "kickoff"
    """The start that it is given to edit."""

    def for_core(self) -> dict[str, Any]:
        return Start.members()[self.base](weight=self.weight).for_core()

    def hook(self, label: str) -> hooks.Hook:
        return self._with_mirror(super().hook(label))


def _edit_and_mirror(edit: Callable[[BatchState], Any], mirror: str, state: BatchState) -> Any:
    result, records = edit(state), state._records
    seed = int(state.rng.integers(2**63))
    mirrored = _core.mirrored(records.tobytes(), len(state.agents), json.dumps(mirror), seed)
    records[:] = np.frombuffer(mirrored, np.uint8).reshape(records.shape)
    return result
