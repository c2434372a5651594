"""The terms of a task's reward. Each is described by what a car earns in one step, before sharing and weighting."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from rlgym_sb3.common.validation import Real
from rlgym_sb3.tasks.part import Fraction, Hooked, Part, Positive
from rlgym_sb3.twins.rewards import GoalTwin, RewardTwin

_LATER = "later"
"""Marks a parameter that its term once lacked. Its default is what the term did then, and must never change."""

Weight = Annotated[Real, Field(ge=-1e9, le=1e9)]
Factor = Annotated[Real, Field(ge=-1e6, le=1e6)]
Scale = Annotated[Real, Field(ge=0, le=1e6)]
Height = Annotated[Real, Field(ge=0, le=2044)]
Exponent = Annotated[Real, Field(ge=0.01, le=100)]
LaterFlag = Annotated[bool, _LATER]
Rule = Annotated[Literal["forecast", "rocketsim"], _LATER]


class Reward(Part):
    kind: ClassVar[str] = "reward"
    shorthand: ClassVar[str | None] = "weight"

    weight: Weight = 1.0
    """Multiplies the term."""
    zero_sum: bool = False
    """Subtracts the mean of what the opponents earned."""
    team_spirit: Fraction = 0.0
    """Moves what a car earned this far towards its team's mean."""
    opponent_scale: Annotated[Scale, _LATER] = 1.0
    """Multiplies what `zero_sum` subtracts."""

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        super().__pydantic_init_subclass__(**kwargs)
        cls.left_out_at_default = tuple(name for name, field in cls.model_fields.items() if _LATER in field.metadata)

    def to_rlgym(self, label: str | None = None) -> RewardTwin:
        """An RLGym reward function that pays the same, weight included."""
        label = label or self.label()
        twin = GoalTwin if isinstance(self, Goal | Concede) else RewardTwin
        return twin(self, label, self.hook(label))


class Goal(Reward):
    """+1 when its team scores, and -1 when it concedes."""

    concede: Annotated[Factor, _LATER] = -1.0
    """What conceding earns, in place of -1."""


class Concede(Reward):
    """1 when its team concedes. Give it a negative weight."""


class Scorer(Reward):
    """1 when its team scores, if it was the last of that team to touch the ball."""

    seconds: Positive = 4.0
    """An older touch earns nothing."""


class Assist(Reward):
    """1 when a team-mate scores, if it was the last of the others in its team to touch the ball."""

    seconds: Positive = 2.0
    """The longest time from its touch to the scorer's."""


class Shot(Reward):
    """1 for a touch that puts the ball on its way into the opponents' goal."""

    seconds: Positive = 4.0
    """How far ahead the ball's flight is forecast."""
    rule: Rule = "forecast"
    """RocketSim's rule judges the ball 0.3 s after the touch, asks for a speed of 1,750, and then waits for a second
    after that shot is over. GigaLearn uses it, with 2 `seconds`."""


class ShotPass(Reward):
    """1 when a team-mate shoots, by RocketSim's rule, if it was the last of the others in its team to touch."""

    seconds: Positive = 2.0
    """The longest time from its touch to the shooter's."""


class Save(Reward):
    """1 for a touch that stops the ball on its way into its own goal."""

    seconds: Positive = 4.0
    """How far ahead the ball's flight is forecast."""
    rule: Rule = "forecast"
    """By RocketSim's rule, only what that rule counts as a shot can be saved. GigaLearn uses it, with 2 `seconds`."""


class EpisodeEnd(Reward):
    """1 in the step that terminates its episode. A truncation earns nothing."""


class Touch(Reward):
    """1 when it touches the ball."""

    count_contacts: LaterFlag = False
    """Whether it earns 1 for each contact within the step."""


class TouchStrength(Reward):
    """On a touch, the change in the ball's velocity, from 0 to 1."""

    full_speed: Positive = 2300.0
    """The change that earns 1."""
    min_speed: Annotated[Scale, _LATER] = 0.0
    """A smaller change earns nothing."""


class TouchAcceleration(Reward):
    """On a touch, the rise in the ball's speed. Bringing the ball from rest to `full_speed` earns 1 in all."""

    full_speed: Positive = 110 * 250 / 9
    """Speed above this earns nothing more. The default is 110 km/h."""


class GoalDirectedTouch(Reward):
    """On a touch, the change in the ball's velocity towards the opponents' goal, from -1 to 1."""

    full_speed: Positive = 2300.0
    """The change that earns 1."""


class AerialTouch(Reward):
    """On a touch with the car off the ground, the ball's height as a share of the ceiling's."""

    min_height: Height = 200.0
    """A lower ball earns nothing."""


class Kickoff(Reward):
    """1 for the first touch of a kickoff, which is any touch of a ball that rests at or near the centre spot."""


class BallToGoal(Reward):
    """The ball's speed towards the opponents' goal, as a share of the ball's top speed."""

    allow_negative: LaterFlag = True
    """Whether a ball that moves away costs as much."""
    target_y: Annotated[Real, Field(ge=-1e6, le=1e6), _LATER] = 5120.0
    """How far up the field the target is. The back of the net is at 6,000, and the car's own goal at -5,120."""
    target_z: Annotated[Height, _LATER] = 321.3875
    """The target's height. The default is half of the goal's."""


class GoalProbability(Reward):
    """The rise in its team's chance to score next, counted from -1 to 1, judged by how large each goal looks from the
    ball.
    """

    gamma: Fraction = 1.0
    """Multiplies the new chance before the old one is subtracted, as in potential-based shaping."""


class BallTravel(Reward):
    """At a touch or a goal, the ball's path since the touch before, in lengths of the field, times one of these."""

    self_to_self: Factor = 1.0
    """For touching the ball again."""
    self_to_teammate: Factor = 1.0
    """For a pass."""
    teammate_to_self: Factor = 1.0
    """For receiving a pass."""
    self_to_opponent: Factor = -1.0
    """For giving the ball away."""
    opponent_to_self: Factor = 1.0
    """For winning the ball."""
    self_to_goal: Factor = 1.0
    """For the last touch before its team scores."""
    self_to_own_goal: Factor = -1.0
    """For the last touch before its team concedes."""
    integral: bool = False
    """Whether to take the area under the path. Half of the field's length at half of its height is then 1."""


class SpeedToBall(Reward):
    """Its speed towards the ball, as a share of a car's top speed."""

    allow_negative: bool = True
    """Whether moving away costs as much."""
    measure: Annotated[Literal["velocity", "dot_quotient", "trajectory"], _LATER] = "velocity"
    """The other two are rlgym-tools' variants. The first divides by the ball's speed along the same line, and has no
    bound. The second is how fast the gap closes if the car and the ball both go straight on."""
    while_demolished: LaterFlag = False
    """Whether a demolished car goes on earning for its last velocity."""


class FaceBall(Reward):
    """The cosine between its heading and the direction of the ball."""

    while_demolished: LaterFlag = False
    """Whether a demolished car goes on earning for its last heading."""


class Speed(Reward):
    """Its speed, as a share of a car's top speed."""

    while_demolished: bool = False
    """Whether a demolished car goes on earning for its last velocity."""


class InAir(Reward):
    """1 while it is off the ground."""

    while_demolished: LaterFlag = False
    """Whether a demolished car earns too, if its wheels have no contact."""


class Wavedash(Reward):
    """On landing during a flip, the velocity that the flip gave it, as a share of a car's top speed."""

    scale_by_acceleration: bool = True
    """Without this, every wavedash earns 1."""


class FlipReset(Reward):
    """1 for regaining its flip with its wheels on the ball, and 1 for touching the ball after using that flip."""

    obtain_flip: Factor = 1.0
    """What the first earns, in place of 1."""
    hit_ball: Factor = 1.0
    """What the second earns, in place of 1."""


class AirDribble(Reward):
    """1 while it carries the ball through the air: it touched the ball last, has not come down since, and is near."""

    min_height: Height = 300.0
    """The dribble is over once the car or the ball is lower."""
    reach: Positive = 400.0
    """The greatest distance from the car to the ball that earns."""


class AerialDistance(Reward):
    """For a first touch, its height above 256. For each further touch by a car that has stayed above 256, the distance
    flown since the one before. Half of the field's length earns 1.
    """

    touch_height: Factor = 1.0
    """Multiplies the height, which is the mean of the car's and the ball's, weighted as the distances are."""
    car_distance: Scale = 1.0
    """Multiplies the distance that the car has flown."""
    ball_distance: Scale = 1.0
    """Multiplies the distance that the ball has flown."""


class BoostKept(Reward):
    """Its share of a full tank, raised to `exponent`."""

    exponent: Exponent = 0.5
    """Below 1, the first boost is worth the most."""
    while_demolished: LaterFlag = False
    """Whether a demolished car goes on earning for its last tank."""


class BoostPickup(Reward):
    """On taking a pad, the rise in its share of a full tank, each share raised to `exponent`."""

    exponent: Exponent = 0.5
    """Below 1, a pad is worth more to an empty tank."""
    pads_only: LaterFlag = True
    """Without this, any rise earns, such as from recharging or from coming back after a demolition."""


class BoostSpent(Reward):
    """The fall in its share of a full tank, each share raised to `exponent`. Give it a negative weight."""

    exponent: Exponent = 0.5
    """Below 1, the last boost costs the most."""
    while_demolished: bool = False
    """Whether it counts the boost that a car loses when it comes back after a demolition."""


class Bump(Reward):
    """1 when it bumps or demolishes an opponent."""


class Bumped(Reward):
    """1 when an opponent bumps or demolishes it. Give it a negative weight."""


class BumpStrength(Reward):
    """For a quarter of a second after a bump, the change in the victim's velocity, as a share of a car's top speed. It
    is negative if the victim is a team-mate.
    """


class Demolition(Reward):
    """1 when it demolishes an opponent."""

    any_team: LaterFlag = False
    """Whether it also earns when a team-mate that it has just bumped is demolished, as in rlgym-tools."""


class Demolished(Reward):
    """1 when it is demolished. Give it a negative weight."""

    per_attacker: bool = False
    """Whether it earns 1 for each car that has just hit it, as in rlgym-tools."""


class Hook(Hooked, Reward):
    """A function that returns (matches, cars) of rewards."""
