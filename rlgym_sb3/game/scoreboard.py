"""A game's score and clock, as a record holds them and as `shared_info["scoreboard"]` does in an RLGym env.

That scoreboard is rlgym-tools' or a twin's. It is known by its fields, as rlgym-tools may be absent.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from rlgym.rocket_league.common_values import TICKS_PER_SECOND

SCOREBOARD = "scoreboard"
SCOREBOARD_FIELDS = (
    "score",
    "ticks_left",
    "kickoff_ticks_left",
    "is_overtime",
    "is_kickoff_due",
    "is_over",
    "is_timed",
)
"""Those of a record."""
MOST_TICKS = 2**31 - 1


class Score(NamedTuple):
    """Named as the scoreboard's fields are."""

    blue_score: int
    orange_score: int
    game_timer_seconds: float
    """Infinite in overtime."""
    kickoff_timer_seconds: float | None = None
    """None leaves it to the provider."""


NEW_GAME = Score(0, 0, 300.0, 5.0)
"""As rlgym-tools' `GameMutator` begins one by default."""

_FIELDS = (*Score._fields, "is_over")


def scoreboard_in(shared_info: Any) -> Any:
    """None if it has none."""
    board = shared_info.get(SCOREBOARD) if isinstance(shared_info, Mapping) else None
    return board if all(hasattr(board, name) for name in _FIELDS) else None


def score_in(shared_info: Any) -> Score | None:
    board = scoreboard_in(shared_info)
    return None if board is None else Score(*(getattr(board, name) for name in Score._fields))


def put_score(shared_info: Any, score: Score) -> None:
    """In place, as the provider counts on from the same object."""
    if (board := scoreboard_in(shared_info)) is not None:
        board.is_over = board.go_to_kickoff = False
        for name, value in score._asdict().items():
            if value is not None:
                setattr(board, name, value)


def score_of_record(fields: Any) -> Score:
    """:param fields: One element of `fields_of`."""
    blue, orange = fields["score"].tolist()
    seconds = math.inf if fields["is_overtime"] else int(fields["ticks_left"]) / TICKS_PER_SECOND
    return Score(blue, orange, seconds, int(fields["kickoff_ticks_left"]) / TICKS_PER_SECOND)


def write_scoreboard(fields: Any, board: Any) -> None:
    """Copy a scoreboard, or a `Score`, into one element of `fields_of`."""
    fields["score"] = board.blue_score, board.orange_score
    fields["ticks_left"] = ticks_in(board.game_timer_seconds)
    fields["kickoff_ticks_left"] = ticks_in(board.kickoff_timer_seconds)
    fields["is_overtime"] = math.isinf(board.game_timer_seconds)
    fields["is_kickoff_due"] = getattr(board, "go_to_kickoff", False)
    fields["is_over"] = getattr(board, "is_over", False)
    fields["is_timed"] = getattr(board, "is_timed", True)


def write_new_game(fields: Any) -> None:
    """The scoreboard that the Rust core gives a state which has none."""
    write_scoreboard(fields, NEW_GAME)
    fields["is_timed"] = False


def ticks_in(seconds: float) -> int:
    """Those on a clock. Overtime has none."""
    return min(round(seconds * TICKS_PER_SECOND), MOST_TICKS) if 0 < seconds < math.inf else 0
