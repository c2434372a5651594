"""What twins share: following one RLGym match as records, and showing it to a hook as a batch of one."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from rlgym.api import SharedInfoProvider
from rlgym.rocket_league.api import GameState

from rlgym_sb3 import _core
from rlgym_sb3.game.batch_state import BatchState, Scene
from rlgym_sb3.game.hook_memory import Memory
from rlgym_sb3.game.hooks import Hook, RunningHook
from rlgym_sb3.game.records import as_records, blue_first

_SHARED_MEMORY = "rlgym_sb3.hook_memory"
_LAST_SET = "rlgym_sb3.last_set_state"


def note_set_state(state: GameState, shared_info: dict[str, Any]) -> None:
    """Makes `state` the previous one of the coming step, for every twin."""
    shared_info[_LAST_SET] = state


class SetStateNotice(SharedInfoProvider):  # type: ignore[misc]
    """Tells twins of `RLGym.set_state`, after which RLGym leaves every part with the previous state of before."""

    def create(self, shared_info: dict[str, Any]) -> dict[str, Any]:
        return shared_info

    def set_state(self, agents: list[Hashable], state: GameState, shared_info: dict[str, Any]) -> dict[str, Any]:
        note_set_state(state, shared_info)
        return shared_info

    def step(self, agents: list[Hashable], state: GameState, shared_info: dict[str, Any]) -> dict[str, Any]:
        return shared_info


class Follower:
    """The base of a twin that needs the state one step earlier.

    :param part: What it is the twin of, for `Task.from_rlgym`.
    """

    def __init__(self, part: Any, hook: Hook | None = None) -> None:
        self.part = part
        self._hook = hook
        self._begin()

    def reset(self, agents: list[Hashable], initial_state: GameState, shared_info: dict[str, Any]) -> None:
        self._begin()
        self._advance(initial_state, shared_info)
        if self._hook is not None:
            # Each twin is reset in turn, and only after a start hook has written this episode's memory.
            memory, episode = shared_info.get(_SHARED_MEMORY, (Memory(1), None))
            is_current = episode is None or episode is initial_state
            shared_info[_SHARED_MEMORY] = (memory if is_current else Memory(1), initial_state)

    def _begin(self) -> None:
        self._agents: list[Hashable] = []
        self._record = self._previous = b""
        self._last_set: GameState | None = None
        self._running = RunningHook(self._hook, 1) if self._hook else None

    def _advance(self, state: GameState, shared_info: dict[str, Any]) -> None:
        if (last_set := shared_info.get(_LAST_SET)) is not None and last_set is not self._last_set:
            self._last_set = last_set
            self._advance(last_set, shared_info)
        agents = blue_first(state)
        record = _core.record_of(state, agents)
        self._previous = self._record if agents == self._agents else record
        self._agents, self._record = agents, record

    def _batch(self, shared_info: dict[str, Any]) -> BatchState:
        memory, _ = shared_info.setdefault(_SHARED_MEMORY, (Memory(1), None))
        return BatchState(as_records(self._record), as_records(self._previous), _scene(self._agents, memory))

    def _by_agent(self, values: Sequence[Any], agents: list[Hashable]) -> dict[Hashable, Any]:
        everyone = dict(zip(self._agents, values, strict=True))
        return {agent: everyone[agent] for agent in agents}


def opening_scene(agents: Sequence[Hashable], shared_info: dict[str, Any]) -> Scene:
    """For a start hook: the scene of an episode that is about to begin."""
    memory = Memory(1)
    shared_info[_SHARED_MEMORY] = (memory, None)
    return _scene(agents, memory)


def _scene(agents: Sequence[Hashable], shared_memory: Memory) -> Scene:
    # RLGym has no seed but NumPy's global one.
    return Scene(agents, np.zeros(1, int), np.random.Generator(np.random.get_bit_generator()), shared_memory)
