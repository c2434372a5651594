"""The ends that RLGym has no done condition for."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from rlgym.api import DoneCondition
from rlgym.rocket_league.api import GameState

from rlgym_sb3 import _core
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


class HookCondition(EndTwin):
    def _is_met(self, state: GameState, shared_info: dict[str, Any]) -> Any:
        assert self._running is not None
        return self._running.end(self._batch(shared_info))[0]
