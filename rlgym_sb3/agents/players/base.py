"""What opponents, duels and drills ask of anything that drives cars.

Three arguments recur. `matches` holds numbers of a driver's matches, `records` has a row for each of those, and `cars`
has a row of flags for each: the cars to drive, which stay the same for a whole episode.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from rlgym_sb3.common.errors import with_traceback
from rlgym_sb3.game.control_delays import ENGINE_DELAY
from rlgym_sb3.game.records import Array
from rlgym_sb3.game.team_sizes import TeamSize

if TYPE_CHECKING:
    import torch

USUAL_TICK_SKIP = 8


class PlayerError(RuntimeError):
    """A player failed in the match with this number. The message follows the player's name."""

    def __init__(self, cause: str, match: int = 0) -> None:
        super().__init__(cause)
        self.match = match


@contextmanager
def users_code(match: int = 0) -> Iterator[None]:
    try:
        yield
    except PlayerError:
        raise
    except Exception as error:
        raise PlayerError(f"raised {with_traceback(error)}", match) from error


class Driver(ABC):
    """A player's presence in some matches of one team shape, with all that it remembers of them."""

    tick_skip: int = USUAL_TICK_SKIP
    """The ticks between its decisions."""
    action_delay: int = ENGINE_DELAY
    """The ticks by which its controls act late. It is at most the ticks between two changes in them."""

    @abstractmethod
    def begin(self, matches: Array) -> None:
        """Forget these matches' past: their next records open an episode."""

    @abstractmethod
    def decide(self, matches: Array, records: Array, cars: Array) -> Array:
        """For each flag that is set, 8 controls, or (tick_skip, 8) if they change before the next decision."""

    def move_to(self, device: "torch.device") -> None:  # noqa: B027
        """Go on with any network on that device."""

    def close(self) -> None:  # noqa: B027
        """Ends any processes that it has started."""


class Player(ABC):
    name: str

    @abstractmethod
    def driver(self, shape: TeamSize, n_matches: int, rng: np.random.Generator) -> Driver: ...

    def to(self, device: "torch.device") -> "Player":
        """The same player, with any network of its own on that device."""
        return self
