"""Counts a task's score and clock in an RLGym env, as `rust_core/src/scoreboard.rs` does in a native match."""

import math
from typing import NamedTuple

from rlgym.rocket_league.api import GameState
from rlgym.rocket_league.common_values import BALL_RADIUS, GRAVITY, TICKS_PER_SECOND

from rlgym_sb3.game.scoreboard import NEW_GAME, ticks_in

_KICKOFF_TICKS = 5 * TICKS_PER_SECOND
_ON_THE_FLOOR = BALL_RADIUS + 5


class _LastState(NamedTuple):
    tick: int
    is_goal: bool
    ball_position: list[float]
    ball_climb: float


class Scoreboard:
    """Has the fields of rlgym-tools' `ScoreboardInfo`, so that a component which reads one can read the other.

    :param seconds: The length of a timed game. Without it, the clock runs down from five minutes and decides nothing.
    """

    def __init__(self, seconds: float | None = None) -> None:
        self.is_timed = seconds is not None
        self.blue_score = self.orange_score = 0
        self.game_timer_seconds = NEW_GAME.game_timer_seconds if seconds is None else seconds
        self.go_to_kickoff = self.is_over = False
        self._kickoff_ticks_left = _KICKOFF_TICKS
        self._last: _LastState | None = None

    @property
    def game_timer_seconds(self) -> float:
        return math.inf if self.is_overtime else float(self._ticks_left / TICKS_PER_SECOND)

    @game_timer_seconds.setter
    def game_timer_seconds(self, seconds: float) -> None:
        self._ticks_left, self.is_overtime = ticks_in(seconds), math.isinf(seconds)

    @property
    def kickoff_timer_seconds(self) -> float:
        return float(self._kickoff_ticks_left / TICKS_PER_SECOND)

    @kickoff_timer_seconds.setter
    def kickoff_timer_seconds(self, seconds: float) -> None:
        self._kickoff_ticks_left = ticks_in(seconds)

    @property
    def is_kickoff(self) -> bool:
        return bool(self._kickoff_ticks_left)

    def kick_off(self) -> None:
        self._kickoff_ticks_left = _KICKOFF_TICKS

    def jump_to(self, state: GameState) -> None:
        """Go on from a state that play did not lead to."""
        self._remember(state)
        self.go_to_kickoff = False

    def count_step(self, state: GameState) -> None:
        last = self._last or self._remember(state)
        now = self._remember(state)
        ticks = max(0, now.tick - last.tick)
        if self._kickoff_ticks_left and now.ball_position[1] == 0:
            self._kickoff_ticks_left = max(0, self._kickoff_ticks_left - ticks)
        else:
            self._kickoff_ticks_left, self._ticks_left = 0, max(0, self._ticks_left - ticks)
        if has_scored := now.is_goal and not last.is_goal:
            self.blue_score += now.ball_position[1] > 0
            self.orange_score += now.ball_position[1] < 0
        self.go_to_kickoff = now.is_goal
        is_time_up = self.is_timed and not self._ticks_left
        if is_time_up and (has_scored or (not self.is_overtime and _has_landed(last, now, state))):
            if self.blue_score == self.orange_score:
                self.is_overtime = self.go_to_kickoff = True
            else:
                self.is_over = True

    def _remember(self, state: GameState) -> _LastState:
        position, climb = list(map(float, state.ball.position)), float(state.ball.linear_velocity[2])
        self._last = _LastState(int(state.tick_count or 0), bool(state.goal_scored), position, climb)
        return self._last


def _has_landed(last: _LastState, now: _LastState, state: GameState) -> bool:
    """As the end `ball_landed` has it. An exported bot may count too, and has no Rust core to ask."""
    time = (now.tick - last.tick) / TICKS_PER_SECOND
    unhindered = last.ball_position[2] + last.ball_climb * time - GRAVITY * state.config.gravity * time**2 / 2
    was_falling = now.ball_position != last.ball_position and not any(car.ball_touches for car in state.cars.values())
    return bool(now.ball_position[2] < _ON_THE_FLOOR or (unhindered < BALL_RADIUS and was_falling))
