"""A Rocket League match as data."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from rlgym_sb3.errors import UsageError, unknown_name
from rlgym_sb3.validation import describe

REWARDS = ("goal", "touch", "goal_directed_touch", "speed_to_ball", "face_ball", "ball_to_goal", "in_air")
STARTS = ("kickoff", "random")

Weight = Annotated[float, Field(ge=-1e9, le=1e9)]
Frequency = Annotated[float, Field(ge=0, le=1e9)]
Seconds = Annotated[float, Field(gt=0)]


class Task(BaseModel):
    """A match that runs wholly in Rust. The defaults are RLGym's quick-start env; docs/tasks.md describes each part."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    team_size: int = Field(default=1, ge=1, le=5)
    """Cars in each team. A kickoff has five places."""
    tick_skip: int = Field(default=8, ge=1, le=1200)
    """Physics ticks in a step, at 120 ticks a second."""
    observation: Literal["default", "relative"] = "default"
    """RLGym's `DefaultObs`, or that followed by features in the car's own frame."""
    rewards: dict[str, Weight] = Field(default={"goal": 10.0, "touch": 0.1})
    """The weight of each reward term."""
    starts: dict[str, Frequency] = Field(default={"kickoff": 1.0})
    """The relative frequency of each way to start an episode."""
    end_on_goal: bool = True
    """Whether a goal terminates the episode."""
    timeout: Seconds | None = 300.0
    """Game seconds after which an episode is truncated."""
    no_touch_timeout: Seconds | None = 30.0
    """Game seconds without a touch after which an episode is truncated."""

    def __init__(self, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except ValidationError as error:
            raise UsageError(f"Task: {describe(error, Task)}") from None

    @field_validator("rewards")
    @classmethod
    def _check_rewards(cls, rewards: dict[str, float]) -> dict[str, float]:
        _check_names("reward", rewards, REWARDS)
        return rewards

    @field_validator("starts")
    @classmethod
    def _check_starts(cls, starts: dict[str, float]) -> dict[str, float]:
        _check_names("start", starts, STARTS)
        if not any(starts.values()):
            raise ValueError("at least one start needs a frequency above 0")
        return starts


def _check_names(kind: str, weights: dict[str, float], known: tuple[str, ...]) -> None:
    for name in weights:
        if name not in known:
            raise ValueError(unknown_name(kind, name, known))
