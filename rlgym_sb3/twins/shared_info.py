"""How a twin learns what a record has and RLGym's `GameState` lacks. It is all in the env's `shared_info`.

| what                                   | who keeps it                  | how to read it                    |
| -------------------------------------- | ----------------------------- | --------------------------------- |
| the controls that each car last chose  | `actions.DelayedRepeatAction` | `controls_of(agent, shared_info)` |
| the score and the clock                | `following.ScoreKeeper`       | `game.scoreboard.score_in`        |
| both, with the state, for Rust or hooks |                              | `record_of(state, agents, ...)`   |

`Task.to_rlgym`, agents and exported bots all set this up, so a twin only reads it. A `Follower` gets both in its
records. The controls are those that the car really has, so a twin that is shown the reflected pitch is given
`reflected_info(shared_info)` with it. rlgym-tools' `ScoreboardProvider` can take the place of `ScoreKeeper`.

An exported bot has this file too, so it needs only NumPy and RLGym.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from rlgym.rocket_league.api import GameState

from rlgym_sb3 import _core
from rlgym_sb3.game.records import Array, record_type
from rlgym_sb3.game.reflection import SIDEWAYS
from rlgym_sb3.game.scoreboard import scoreboard_in, write_scoreboard
from rlgym_sb3.game.state_fields import read_only
from rlgym_sb3.twins.actions import CONTROLS

NO_CONTROLS = read_only(np.zeros(8, np.float32))


def controls_of(agent: Hashable, shared_info: Mapping[str, Any]) -> Array:
    """The 8 controls that `agent` last chose, even if a delay still holds them back. They are zeros after a reset."""
    if CONTROLS not in shared_info:
        raise ValueError(
            "This component reads each car's controls, and nothing in the env notes them. Use "
            "rlgym_sb3.twins.actions.DelayedRepeatAction in place of RepeatAction."
        )
    controls: Array = shared_info[CONTROLS].get(agent, NO_CONTROLS)
    return controls


def note_controls(controls: Mapping[Hashable, Array], shared_info: Mapping[str, Any]) -> None:
    """For cars that the action parser does not drive. An env that keeps no controls is left as it is."""
    shared_info.get(CONTROLS, {}).update(controls)


def clear_controls(shared_info: Mapping[str, Any]) -> None:
    shared_info.get(CONTROLS, {}).clear()


def reflected_info(shared_info: dict[str, Any]) -> dict[str, Any]:
    """A shallow copy, with left and right swapped."""
    if CONTROLS not in shared_info:
        return shared_info
    return shared_info | {CONTROLS: {agent: chosen * SIDEWAYS for agent, chosen in shared_info[CONTROLS].items()}}


def record_of(state: GameState, agents: Sequence[Hashable], shared_info: Mapping[str, Any] | None) -> bytes:
    """The whole record. Where `shared_info` does not say otherwise, it has no controls, and a new game's score."""
    record = _core.record_of(state, agents)
    controls, board = shared_info and shared_info.get(CONTROLS), scoreboard_in(shared_info)
    if not controls and board is None:
        return record
    fields = np.frombuffer(memory := bytearray(record), record_type(len(agents)))[0]
    if controls:
        fields["cars"]["controls"] = [controls.get(agent, NO_CONTROLS) for agent in agents]
    if board is not None:
        write_scoreboard(fields, board)
    return bytes(memory)
