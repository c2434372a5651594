"""The schema of agent.yml. Nothing in it names code outside SB3 and torch."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Final, Literal

import numpy as np
from gymnasium import spaces
from pydantic import ConfigDict, Field, model_validator

from rlgym_sb3.agents.game_rules import GameRules
from rlgym_sb3.agents.policy.spec import STOCK_CLASSES, PolicySpec
from rlgym_sb3.agents.policy.wrappers import PreprocessingStage
from rlgym_sb3.agents.public_bots.names import PublicBotName
from rlgym_sb3.backends.spaces import bounds_of
from rlgym_sb3.common.errors import UsageError, unknown_name
from rlgym_sb3.common.temperature import Temperature
from rlgym_sb3.common.validation import Whole
from rlgym_sb3.tasks.part import Model

FORMAT_VERSIONS: Final = (1, 2, 3)

_MOST_FEATURES = 2**24

Size = Annotated[Whole, Field(ge=1)]


class SpaceSettings(Model):
    model_config = ConfigDict(allow_inf_nan=True)

    type: Literal["box", "discrete", "multi_discrete", "multi_binary"]
    dtype: Annotated[str, Field(pattern=r"^(bool|(float|u?int)(8|16|32|64))$")]
    shape: Annotated[list[Size], Field(max_length=8)]
    low: list[float]
    """One number for all, or one for each."""
    high: list[float]

    @classmethod
    def of(cls, space: spaces.Space[Any]) -> "SpaceSettings":
        kinds = {spaces.Box: "box", spaces.Discrete: "discrete", spaces.MultiDiscrete: "multi_discrete"}
        kind: Any = next((name for base, name in kinds.items() if isinstance(space, base)), "multi_binary")
        low, high = (np.ravel(bound).astype(float) for bound in bounds_of(space))
        low, high = (bound[:1] if (bound == bound[0]).all() else bound for bound in (low, high))
        dtype, shape = np.dtype(space.dtype).name, list(map(int, space.shape or ()))
        return cls(type=kind, dtype=dtype, shape=shape, low=low.tolist(), high=high.tolist())

    def build(self) -> spaces.Space[Any]:
        if math.prod(self.shape) > _MOST_FEATURES:
            raise UsageError(f"a space has at most {_MOST_FEATURES:,} numbers, not shape {self.shape}")
        dtype: Any = np.dtype(self.dtype).type
        low, high = (np.resize(np.array(bound, dtype), self.shape) for bound in (self.low, self.high))
        if self.type == "box":
            return spaces.Box(low, high, dtype=dtype)
        if self.type == "discrete":
            return spaces.Discrete(int(high - low + 1), start=int(low))
        if self.type == "multi_discrete":
            return spaces.MultiDiscrete(high - low + 1, dtype, start=low)
        return spaces.MultiBinary(self.shape[0] if len(self.shape) == 1 else self.shape)


class ObservationSettings(Model):
    plain: SpaceSettings | None = None
    parts: dict[str, SpaceSettings] | None = None
    """Those of a dict, in the order in which the policy joins them."""

    @classmethod
    def of(cls, space: spaces.Space[Any]) -> "ObservationSettings":
        if isinstance(space, spaces.Dict):
            return cls(parts={key: SpaceSettings.of(part) for key, part in space.items()})
        return cls(plain=SpaceSettings.of(space))

    def build(self) -> spaces.Space[Any]:
        if self.plain is not None:
            return self.plain.build()
        return spaces.Dict([(key, part.build()) for key, part in (self.parts or {}).items()])


class NetworkSettings(Model):
    observations: ObservationSettings
    """After the wrappers."""
    policy: str | None = None
    """Such as PPO.MlpPolicy. Without it, the class and its arguments are kept code."""
    kwargs: dict[str, Any] = Field(default={})
    """A class is written `{class: name}`."""

    @classmethod
    def of(cls, design: PolicySpec, algo: str) -> "NetworkSettings":
        observations = ObservationSettings.of(design.observation_space)
        try:
            policy = _written(design.policy_class, algo)["class"]
            return cls(observations=observations, policy=policy, kwargs=_written(design.kwargs, algo))
        except LookupError:
            return cls(observations=observations)

    def stock_design(self, actions: spaces.Space[Any]) -> PolicySpec:
        return PolicySpec(_read({"class": self.policy}), _read(self.kwargs), self.observations.build(), actions)


class GameSettings(Model):
    team_size: str
    tick_skip: Annotated[Whole, Field(ge=1, le=100_000)]
    observation: list[dict[str, Any]] | None = None
    """A task's parts; the hooks among them are kept code. Without it, so are all the components."""
    action: dict[str, Any] | None = None
    physics: Literal["rust", "rlgym"] = "rlgym"
    rlbot_delay: bool = True
    action_delay: Annotated[Whole, Field(ge=1)] | None = None
    """Left out where a task's parser adds nothing to `rlbot_delay`."""
    game_seconds: Annotated[float, Field(gt=0)] | None = None
    """The length of the games of a task whose observation may read the clock."""
    rules: GameRules | None = None
    """Left out where they are Soccar's at `team_size`. In version 1, only task.yml tells of others."""

    @model_validator(mode="after")
    def _check_delay(self) -> "GameSettings":
        if self.parser_delay() >= self.tick_skip:
            raise ValueError(f"an action_delay of {self.action_delay} is too long for a tick_skip of {self.tick_skip}")
        return self

    def parser_delay(self) -> int:
        return 0 if self.action_delay is None else self.action_delay - self.rlbot_delay

    def usual_rules(self) -> GameRules:
        return GameRules(team_sizes={self.team_size: 1}, rlbot_delay=self.rlbot_delay)


class AgentSettings(Model):
    format_version: Literal[1, 2, 3]
    algo: str
    steps: Annotated[Whole, Field(ge=0)]
    samples: bool
    temperature: Temperature = 1.0
    observations: ObservationSettings
    actions: SpaceSettings
    inputs: Annotated[list[PreprocessingStage], Field(max_length=16)]
    network: NetworkSettings
    game: GameSettings | None = None
    gymnasium_id: Annotated[str, Field(pattern=r"^[^:]*$")] | None = None
    """Gymnasium would import what comes before a colon."""
    public_teacher: PublicBotName | None = None
    versions: dict[str, str]

    @classmethod
    def _title(cls) -> str:
        return "agent.yml"


def _written(value: Any, algo: str) -> Any:
    """Raises LookupError for what is neither plain data nor a stock class."""
    if isinstance(value, type):
        names = [name for name, stock in STOCK_CLASSES.items() if stock is value]
        return {"class": sorted(names, key=lambda name: not name.startswith(f"{algo}."))[0]}
    if isinstance(value, Mapping) and all(type(key) is str and key != "class" for key in value):
        return {key: _written(item, algo) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_written(item, algo) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or type(value) in (bool, int, float, str):
        return value
    raise LookupError(value)


def _read(value: Any) -> Any:
    if isinstance(value, dict) and "class" in value:
        if value["class"] not in STOCK_CLASSES:
            raise UsageError(unknown_name("class", value["class"], STOCK_CLASSES))
        return STOCK_CLASSES[value["class"]]
    if isinstance(value, dict):
        return {key: _read(item) for key, item in value.items()}
    return [_read(item) for item in value] if isinstance(value, list) else value
