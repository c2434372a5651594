"""What stands between a policy and the game: its observation, its masks and its action parser."""

from abc import ABC, abstractmethod
from typing import Any, Literal, NamedTuple

import numpy as np
from gymnasium import spaces

from rlgym_sb3.agents.players.base import PlayerError
from rlgym_sb3.backends.buffers import Array, Observations
from rlgym_sb3.game.team_sizes import TeamSize, name_of


class Spaces(NamedTuple):
    """Those of the env, before any wrapper."""

    observation: spaces.Space[Any]
    action: spaces.Space[Any]


class EngineSpec(NamedTuple):
    """What an exported bot must imitate of the engine that it was trained in."""

    physics: Literal["rust", "rlgym"]
    rlbot_delay: bool


class ComponentRunner(ABC):
    """Their arguments are those of a `Driver`, and each result has a row for each flag of `cars` that is set."""

    @abstractmethod
    def begin(self, matches: Array) -> None: ...

    @abstractmethod
    def observe(self, matches: Array, records: Array, cars: Array) -> Observations: ...

    @abstractmethod
    def masks(self, matches: Array, records: Array, cars: Array) -> Array:
        """Follows `observe`."""

    @abstractmethod
    def parse(self, matches: Array, cars: Array, actions: Array) -> Array:
        """(rows, ticks, 8). The last controls stand for the rest of the step. Follows `observe`."""

    def close(self) -> None:  # noqa: B027
        """Lets go of any workers."""


class Components(ABC):
    spaces: Spaces

    @property
    def runs_users_code(self) -> bool:
        return True

    @property
    def is_symmetric(self) -> bool:
        """Whether it is known to reflect the pitch and the controls."""
        return False

    @abstractmethod
    def in_play(self, shape: TeamSize, n_matches: int, rng: np.random.Generator) -> ComponentRunner: ...


def cannot_play(shape: TeamSize, reason: str, match: int) -> PlayerError:
    return PlayerError(f"cannot play {name_of(shape)}: its observation there {reason}", match)
