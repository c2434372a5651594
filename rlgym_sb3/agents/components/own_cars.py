"""Finds out whether an env's components can leave out the cars that an agent does not drive.

RLGym's env gives them all cars, and some count on that: a builder may list the other cars from its argument, or note
who touched the ball as it observes for them.
"""

import dis
import io
import pickle
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from itertools import compress
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from rlgym.api import ActionParser, ObsBuilder
from rlgym.rocket_league.api import GameState

from rlgym_sb3 import _core
from rlgym_sb3.agents.components.calls import ComponentCalls
from rlgym_sb3.agents.components.fixed_episode import fixed_episode
from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.backends.spaces import bounds_of
from rlgym_sb3.common.random_state import callers_streams_kept, streams_of
from rlgym_sb3.game.records import agents_of
from rlgym_sb3.game.team_sizes import TeamSize

# RLGym's DefaultObs keeps the latest state as `_state`, and so do the many builders that began as a copy of it.
_NAMES_IN_AN_EMPTY_RESET = {"super", "__class__", "reset", "_state", "NotImplementedError"}
# Such as `shared_info["touches"] = 0`, which uses no name.
_CHANGES_OF_AN_ITEM = {"STORE_SUBSCR", "DELETE_SUBSCR"}


class Shortcuts(NamedTuple):
    observes_alone: bool = False
    parses_alone: bool = False


def idle_action(space: spaces.Space[Any]) -> Array:
    """Stands for the action of a car that someone else drives."""
    return np.asarray(np.clip(0, *bounds_of(space)))


def shortcuts_for(
    objects: Mapping[str, Any], space: spaces.Space[Any], shape: TeamSize, cars: Sequence[bool]
) -> Shortcuts:
    """A part leaves cars out only if it has no memory of an episode, and if that changes nothing in the fixed one."""
    if all(cars):
        return Shortcuts()
    with suppress(Exception), callers_streams_kept(), streams_of(0):
        parts = ComponentCalls(objects, agents_of(*shape)).parts
        most = Shortcuts(_has_no_memory(parts["obs_builder"]), _has_no_memory(parts["action_parser"]))
        if candidates := [each for each in dict.fromkeys((most, most._replace(parses_alone=False))) if any(each)]:
            expected = _play(objects, space, shape, cars, Shortcuts())
            for shortcuts in candidates:
                with suppress(Exception):
                    if _play(objects, space, shape, cars, shortcuts) == expected:
                        return shortcuts
    return Shortcuts()


def _has_no_memory(part: Any) -> bool:
    """Whether its `reset` has nothing to forget. What a part notes only on rare occasions would not show in a trial."""
    inner = {name: value for name, value in vars(part).items() if isinstance(value, ObsBuilder | ActionParser)}
    resets = [vars(base)["reset"].__code__ for base in type(part).__mro__ if "reset" in vars(base)]
    # A decorator's wrapper has the real method as a free variable.
    names = {name for reset in resets for name in (*reset.co_names, *reset.co_freevars)}
    operations = {instruction.opname for reset in resets for instruction in dis.get_instructions(reset)}
    is_empty = names <= _NAMES_IN_AN_EMPTY_RESET | inner.keys() and not operations & _CHANGES_OF_AN_ITEM
    return is_empty and all(map(_has_no_memory, inner.values()))


def _play(
    objects: Mapping[str, Any], space: spaces.Space[Any], shape: TeamSize, cars: Sequence[bool], shortcuts: Shortcuts
) -> list[bytes]:
    """For each step, all that the driven cars get, and all that the components hold afterwards."""
    steps = []
    with streams_of(0):
        calls = ComponentCalls(objects, agents_of(*shape))
        driven: list[Hashable] = list(compress(calls.agents, cars))
        for records, actions in fixed_episode(shape, space):
            state = _core.game_state_of(records.tobytes(), calls.agents)
            observations = calls.observe(state, driven if shortcuts.observes_alone else None)
            steps.append(_contents([observations[agent] for agent in driven]))
            actions[~np.array(cars)] = idle_action(space)
            plans = calls.parse(actions.astype(space.dtype), driven if shortcuts.parses_alone else None)
            steps.append(_contents([[plans[agent] for agent in driven], calls.parts]))
    return steps


def _contents(value: Any) -> bytes:
    _ContentsPickler(file := io.BytesIO()).dump(value)
    return file.getvalue()


class _ContentsPickler(pickle.Pickler):
    """Only names code, and leaves out the game's state, which keeps whatever has been worked out from it."""

    def persistent_id(self, obj: Any) -> str | None:
        if isinstance(obj, type | FunctionType | ModuleType):
            return obj.__name__
        return "state" if isinstance(obj, GameState) else None
