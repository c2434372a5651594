"""What `get_attr`, `set_attr` and `env_method` reach in a native match."""

from typing import Any

import numpy as np
from rlgym.rocket_league.api import GameState

from rlgym_sb3 import _core
from rlgym_sb3.batch.buffers import Array
from rlgym_sb3.batch.native.game_state import from_json, to_json
from rlgym_sb3.errors import UsageError
from rlgym_sb3.tasks.task import Task


class NativeMatch:
    """The parts of RLGym's env that mean something for a task."""

    def __init__(self, core: _core.Matches, number: int, task: Task) -> None:
        self._core = core
        self._number = number
        self._task = task
        self.shared_info: dict[str, Any] = {}

    @property
    def task(self) -> Task:
        return self._task.model_copy(deep=True)

    @property
    def agents(self) -> list[str]:
        return [f"{team}-{number}" for team in ("blue", "orange") for number in range(self._task.team_size)]

    @property
    def state(self) -> GameState:
        """A copy: to change the match, pass it to `set_state`."""
        return from_json(self._core.state(self._number), self.agents)

    def set_state(self, desired_state: GameState) -> dict[str, Array]:
        """Move the match to `desired_state` within the same episode, and return each agent's observation."""
        try:
            features = self._core.set_state(self._number, to_json(desired_state))
        except ValueError as error:
            raise UsageError(f"match {self._number} cannot take this state: {error}") from None
        agents = self.agents
        return dict(zip(agents, np.array(features, np.float32).reshape(len(agents), -1), strict=True))
