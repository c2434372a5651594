"""When an episode is over. The first end to be met ends it for the whole match."""

from typing import Annotated, ClassVar

from pydantic import Field
from rlgym.api import DoneCondition
from rlgym.rocket_league.done_conditions import GoalCondition, NoTouchTimeoutCondition, TimeoutCondition

from rlgym_sb3.common.validation import Real
from rlgym_sb3.tasks.part import Hooked, Part
from rlgym_sb3.twins.ends import BallLandedCondition, FirstTouchCondition, GameOverCondition, HookCondition

Seconds = Annotated[Real, Field(gt=0)]


class End(Part):
    kind: ClassVar[str] = "end"

    truncates: bool = False
    """Whether the episode is cut short, so that the learner counts on what would have followed."""

    def to_rlgym(self) -> DoneCondition:
        """An RLGym done condition that is met on the same steps."""
        raise NotImplementedError


class Goal(End):
    """The ball is in a goal. Without this end, the episode goes on from a kickoff."""

    def to_rlgym(self) -> GoalCondition:
        return GoalCondition()


class Timeout(End):
    """The episode has lasted `seconds`."""

    shorthand: ClassVar[str | None] = "seconds"

    seconds: Seconds
    """Of game time."""
    truncates: bool = True
    """It truncates unless this is false."""

    def to_rlgym(self) -> TimeoutCondition:
        return TimeoutCondition(self.seconds)


class NoTouch(End):
    """No car has touched the ball for `seconds`."""

    shorthand: ClassVar[str | None] = "seconds"

    seconds: Seconds
    """Of game time."""
    truncates: bool = True
    """It truncates unless this is false."""

    def to_rlgym(self) -> NoTouchTimeoutCondition:
        return NoTouchTimeoutCondition(self.seconds)


class Game(End):
    """A timed game is over. At zero the ball stays alive until it lands, and a tie goes to overtime."""

    shorthand: ClassVar[str | None] = "seconds"

    seconds: Annotated[Real, Field(gt=0, le=86_400)] = 300.0
    """On the clock, which waits at each kickoff until the ball moves, or for 5 seconds."""
    max_overtime: Annotated[Real, Field(ge=0)] = 300.0
    """The seconds of overtime after which the game is a draw. 0 plays no overtime."""

    def to_rlgym(self) -> GameOverCondition:
        return GameOverCondition(self)


class FirstTouch(End):
    """A car touches the ball."""

    def to_rlgym(self) -> FirstTouchCondition:
        return FirstTouchCondition(self)


class BallLanded(End):
    """The ball is on the floor, or has bounced off it during the step."""

    def to_rlgym(self) -> BallLandedCondition:
        return BallLandedCondition(self)


class Hook(Hooked, End):
    """A function that returns (matches,) or (matches, cars) of flags. One car's end truncates the others."""

    def to_rlgym(self) -> HookCondition:
        return HookCondition(self, self.hook(self.label()))
