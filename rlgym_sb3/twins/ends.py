"""The ends that RLGym has no done condition for."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from rlgym.api import DoneCondition
from rlgym.rocket_league.api import GameState
from rlgym.rocket_league.common_values import TICKS_PER_SECOND

from rlgym_sb3 import _core
from rlgym_sb3.game.scoreboard import scoreboard_in
from rlgym_sb3.twins.following import Follower


class EndTwin(Follower, DoneCondition):  # type: ignore[misc]
    def is_done(self, agents: list[Hashable], state: GameState, shared_info: dict[str, Any]) -> dict[Hashable, bool]:
        self._advance(state, shared_info)
        return self._by_agent(np.broadcast_to(self._is_met(state, shared_info), len(self._agents)).tolist(), agents)

    def _is_met(self, state: GameState, shared_info: dict[str, Any]) -> Any:
        """One flag, or one for each car."""
        raise NotImplementedError


class FirstTouchCondition(EndTwin):
    def _is_met(self, state: GameState, shared_info: dict[str, Any]) -> Any:
        return any(car.ball_touches for car in state.cars.values())


class BallLandedCondition(EndTwin):
    def _is_met(self, state: GameState, shared_info: dict[str, Any]) -> Any:
        return _core.ball_landed(self._previous, self._record)


class GameOverCondition(EndTwin):
    """Reads the scoreboard that `ScoreKeeper` keeps."""

    def _begin(self) -> None:
        super()._begin()
        self._ticks_in_overtime: int | None = None

    def _is_met(self, state: GameState, shared_info: dict[str, Any]) -> Any:
        if (board := scoreboard_in(shared_info)) is None:
            raise ValueError("The end `game` needs a scoreboard in shared_info. Build the env with Task.to_rlgym.")
        if not board.is_overtime:
            return board.is_over
        batch, so_far = self._batch(shared_info), self._ticks_in_overtime
        ticks = int(batch.tick_count[0] - batch.previous.tick_count[0])
        self._ticks_in_overtime = 0 if so_far is None else so_far + ticks
        return board.is_over or self._ticks_in_overtime / TICKS_PER_SECOND >= self.part.max_overtime


class HookCondition(EndTwin):
    def _is_met(self, state: GameState, shared_info: dict[str, Any]) -> Any:
        assert self._running is not None
        return self._running.end(self._batch(shared_info))[0]
