"""The terms of a task's reward. Each is described by what a car earns in one step, before sharing and weighting."""

import json
from typing import Annotated, ClassVar

from pydantic import Field

from rlgym_sb3.common.validation import Real
from rlgym_sb3.tasks.part import Fraction, Hooked, Part, Positive
from rlgym_sb3.twins.rewards import GoalTwin, RewardTwin

Weight = Annotated[Real, Field(ge=-1e9, le=1e9)]


class Reward(Part):
    kind: ClassVar[str] = "reward"
    shorthand: ClassVar[str | None] = "weight"

    weight: Weight = 1.0
    """Multiplies the term."""
    zero_sum: bool = False
    """Subtracts the mean of what the opponents earned."""
    team_spirit: Fraction = 0.0
    """Moves what a car earned this far towards its team's mean."""

    def to_rlgym(self, label: str | None = None) -> RewardTwin:
        """An RLGym reward function that pays the same, weight included."""
        label = label or self.label()
        twin = GoalTwin if isinstance(self, Goal | Concede) else RewardTwin
        return twin(self, label, json.dumps(self.for_core()), self.hook(label))


class Goal(Reward):
    """+1 when its team scores, and -1 when it concedes."""


class Concede(Reward):
    """1 when its team concedes. Give it a negative weight."""


class Touch(Reward):
    """1 when it touches the ball."""


class TouchStrength(Reward):
    """On a touch, the change in the ball's velocity, from 0 to 1."""

    full_speed: Positive = 2300.0
    """The change that earns 1."""


class GoalDirectedTouch(Reward):
    """On a touch, the change in the ball's velocity towards the opponents' goal, from -1 to 1."""

    full_speed: Positive = 2300.0
    """The change that earns 1."""


class AerialTouch(Reward):
    """On a touch with the car off the ground, the ball's height as a share of the ceiling's."""

    min_height: Annotated[Real, Field(ge=0, le=2044)] = 200.0
    """A lower ball earns nothing."""


class SpeedToBall(Reward):
    """Its speed towards the ball, as a share of a car's top speed."""

    allow_negative: bool = True
    """Whether moving away costs as much."""


class FaceBall(Reward):
    """The cosine between its heading and the direction of the ball."""


class BallToGoal(Reward):
    """The ball's speed towards the opponents' goal, as a share of the ball's top speed."""


class InAir(Reward):
    """1 while it is off the ground."""


class BoostKept(Reward):
    """Its share of a full tank, raised to `exponent`."""

    exponent: Annotated[Real, Field(ge=0.01, le=100)] = 0.5
    """Below 1, the first boost is worth the most."""


class BoostPickup(Reward):
    """On taking a pad, the rise in its share of a full tank, each share raised to `exponent`."""

    exponent: Annotated[Real, Field(ge=0.01, le=100)] = 0.5
    """Below 1, a pad is worth more to an empty tank."""


class Demolition(Reward):
    """1 when it demolishes an opponent."""


class Shot(Reward):
    """1 for a touch that puts the ball on its way into the opponents' goal."""

    seconds: Positive = 4.0
    """How far ahead the ball's flight is forecast."""


class Save(Reward):
    """1 for a touch that stops the ball on its way into its own goal."""

    seconds: Positive = 4.0
    """How far ahead the ball's flight is forecast."""


class Hook(Hooked, Reward):
    """A function that returns (matches, cars) of rewards."""
