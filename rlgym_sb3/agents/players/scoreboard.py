"""The scoreboard that rlgym-tools keeps in `shared_info`. It is known by its fields, as that package may be absent."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rlgym_sb3.backends.buffers import Array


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


class ScoreReader(ABC):
    """A driver whose components may read a scoreboard. Unless it is told the score, each episode is a new game."""

    @property
    @abstractmethod
    def reads_score(self) -> bool: ...

    @abstractmethod
    def tell_scores(self, matches: Array, scores: Sequence[Score | None]) -> None:
        """For the next decision in each, from which it counts on by itself. This follows any `begin`."""


def scoreboard_in(shared_info: Any) -> Any:
    """None if it has none."""
    board = shared_info.get("scoreboard") if isinstance(shared_info, Mapping) else None
    return board if all(hasattr(board, name) for name in (*Score._fields, "is_over")) else None


def score_in(shared_info: Any) -> Score | None:
    board = scoreboard_in(shared_info)
    return None if board is None else Score(*(getattr(board, name) for name in Score._fields))


def score_of_env(env: Any) -> Score | None:
    return score_in(getattr(env, "shared_info", None))


def score_of_packet(packet: Any) -> Score:
    """RLBot's clock counts up where there is no limit."""
    goals, info = {team.team_index: team.score for team in packet.teams}, packet.match_info
    seconds = math.inf if info.is_overtime or info.is_unlimited_time else max(0.0, info.game_time_remaining)
    return Score(goals.get(0, 0), goals.get(1, 0), seconds)


def put_score(shared_info: Any, score: Score) -> None:
    """In place, as the provider counts on from the same object."""
    if (board := scoreboard_in(shared_info)) is not None:
        board.is_over = board.go_to_kickoff = False
        for name, value in score._asdict().items():
            if value is not None:
                setattr(board, name, value)
