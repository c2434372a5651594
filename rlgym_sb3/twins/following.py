"""What twins share: following one RLGym match as records, and showing it to a hook as a batch of one."""

import copy
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from rlgym.api import SharedInfoProvider
from rlgym.rocket_league.api import GameState

from rlgym_sb3.game.batch_state import BatchState, Scene
from rlgym_sb3.game.hook_memory import Memory
from rlgym_sb3.game.hooks import Hook, RunningHook
from rlgym_sb3.game.records import as_records, blue_first
from rlgym_sb3.game.scoreboard import SCOREBOARD, put_score, score_of_record, scoreboard_in, write_scoreboard
from rlgym_sb3.twins.scoreboard import Scoreboard
from rlgym_sb3.twins.shared_info import clear_controls, record_of

_SHARED_MEMORY = "rlgym_sb3.hook_memory"
_LAST_SET = "rlgym_sb3.last_set_state"
_SCOREBOARD_WHEN_SET = "rlgym_sb3.scoreboard_when_set"


def note_set_state(state: GameState, shared_info: dict[str, Any]) -> None:
    """Makes `state` the previous one of the coming step, for every twin."""
    clear_controls(shared_info)
    if isinstance(board := shared_info.get(SCOREBOARD), Scoreboard):
        board.jump_to(state)
    shared_info[_LAST_SET], shared_info[_SCOREBOARD_WHEN_SET] = state, copy.copy(board)


class SetStateNotice(SharedInfoProvider):  # type: ignore[misc]
    """Tells twins of `RLGym.set_state`, after which RLGym leaves every part with the previous state of before."""

    def create(self, shared_info: dict[str, Any]) -> dict[str, Any]:
        return shared_info

    def set_state(self, agents: list[Hashable], state: GameState, shared_info: dict[str, Any]) -> dict[str, Any]:
        note_set_state(state, shared_info)
        return shared_info

    def step(self, agents: list[Hashable], state: GameState, shared_info: dict[str, Any]) -> dict[str, Any]:
        return shared_info


class ScoreKeeper(SetStateNotice):
    """Also keeps a `Scoreboard` in `shared_info["scoreboard"]`, which begins anew with each episode.

    :param seconds: The length of a timed game.
    """

    def __init__(self, seconds: float | None = None) -> None:
        self.seconds = seconds

    def create(self, shared_info: dict[str, Any]) -> dict[str, Any]:
        shared_info[SCOREBOARD] = Scoreboard(self.seconds)
        return shared_info

    def step(self, agents: list[Hashable], state: GameState, shared_info: dict[str, Any]) -> dict[str, Any]:
        shared_info[SCOREBOARD].count_step(state)
        return shared_info


STOCK_PROVIDERS = (type(None), SetStateNotice, ScoreKeeper)
"""The types of shared info provider that keep nothing but what a task has too."""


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
        clear_controls(shared_info)  # RLGym resets the action parser only after the observation builder.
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
            self._take(last_set, {SCOREBOARD: shared_info.get(_SCOREBOARD_WHEN_SET)})
        self._take(state, shared_info)

    def _take(self, state: GameState, shared_info: dict[str, Any]) -> None:
        agents = blue_first(state)
        record = record_of(state, agents, shared_info)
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


@contextmanager
def scoreboard_lent_to(batch: BatchState, shared_info: dict[str, Any]) -> Iterator[None]:
    """For a start hook, which may set the score and the clock."""
    [fields] = batch._fields
    if (board := scoreboard_in(shared_info)) is not None:
        write_scoreboard(fields, board)
    before = score_of_record(fields)
    yield
    if (after := score_of_record(fields)) != before:
        put_score(shared_info, after)


def _scene(agents: Sequence[Hashable], shared_memory: Memory) -> Scene:
    # RLGym has no seed but NumPy's global one.
    return Scene(agents, np.zeros(1, int), np.random.Generator(np.random.get_bit_generator()), shared_memory)
