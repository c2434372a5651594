"""Counts the ticks, touches and goals of a Python match in the way that the Rust core does."""

from collections.abc import Hashable
from typing import Any

from rlgym.rocket_league.api import GameState


class GameCounter:
    """Counts nothing where the engine is not Rocket League."""

    def __init__(self) -> None:
        self.ticks = self.touches = self.goals = 0
        self.lead = 0
        """Blue's goals less orange's, since it was last cleared."""
        self._last_tick = 0
        self._was_goal = False
        self._were_touching: list[Hashable] = []

    def jump_to(self, state: Any) -> None:
        """Go on from a state that play did not lead to."""
        if isinstance(state, GameState):
            self._last_tick, self._was_goal, self._were_touching = state.tick_count, state.goal_scored, []

    def count_step(self, state: Any) -> None:
        if not isinstance(state, GameState):
            return
        touching = []
        for agent, car in state.cars.items():
            if car.ball_touches:
                touching.append(agent)
                self.touches += agent not in self._were_touching
        if state.goal_scored and not self._was_goal:
            self.goals += 1
            self.lead += 1 if state.ball.position[1] > 0 else -1
        self.ticks += state.tick_count - self._last_tick
        self._last_tick, self._was_goal, self._were_touching = state.tick_count, state.goal_scored, touching
