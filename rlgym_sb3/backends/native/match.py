"""What `get_attr`, `set_attr` and `env_method` reach in a native match."""

import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rlgym.rocket_league.api import GameState

from rlgym_sb3 import _core
from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.game.records import as_records, blue_first, fields_of, first_flaw, shape_of
from rlgym_sb3.game.scoreboard import SCOREBOARD_FIELDS
from rlgym_sb3.tasks.task import Task

if TYPE_CHECKING:
    from rlgym_sb3.backends.native.backend import NativeBackend


class NativeMatch:
    """The parts of RLGym's env that mean something for a task."""

    def __init__(self, backend: "NativeBackend", number: int, agents: Sequence[str]) -> None:
        # Without a cycle, a back end that is dropped gives up its threads at once.
        self._backend: NativeBackend = weakref.proxy(backend)
        self._number = number
        self._agents = agents

    @property
    def task(self) -> Task:
        return self._backend.task.replace()

    @property
    def agents(self) -> list[str]:
        return list(self._agents)

    @property
    def state(self) -> GameState:
        """A copy: to change the match, pass it to `set_state`."""
        return self._backend.state_of(self._number)

    def set_state(self, desired_state: GameState) -> dict[str, Array]:
        """Move the match to `desired_state` within the same episode, and return each agent's observation."""
        try:
            record = self._checked_record(desired_state)
        except ValueError as error:
            raise UsageError(f"match {self._number} cannot take this state: {error}") from None
        return dict(zip(self._agents, self._backend.set_record(self._number, record), strict=True))

    def _checked_record(self, state: GameState) -> bytes:
        if not isinstance(state, GameState):
            raise ValueError(f"expected RLGym's GameState, not {type(state).__name__}")
        agents = blue_first(state)
        record = _core.record_of(state, agents)
        if shape_of(state) != (shape := self._backend.shapes[self._number]):
            raise ValueError("it must have {} blue and {} orange cars".format(*shape or ()))
        if flaw := first_flaw(record, agents):
            raise ValueError(flaw[1])
        records, present = as_records(record).copy(), self._backend.records([self._number])
        for name in SCOREBOARD_FIELDS:  # A `GameState` has none, and the game goes on.
            fields_of(records, len(agents))[name] = fields_of(present, len(agents))[name]
        return records.tobytes()
