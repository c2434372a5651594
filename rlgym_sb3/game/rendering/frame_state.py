"""What a picture of a match shows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from rlgym.rocket_league.api import GameState
from rlgym.rocket_league.common_values import BALL_MAX_SPEED, TICKS_PER_SECOND

from rlgym_sb3.game.records import Array


@dataclass(frozen=True)
class FrameState:
    seconds: float
    score: tuple[int, int]
    positions: Array
    """The ball's, and then each car's."""
    velocities: Array
    forwards: Array
    """This and the next four have a row for each car."""
    is_orange: Array
    boost: Array
    is_boosting: Array
    is_demolished: Array
    is_pad_taken: Array

    @classmethod
    def of(cls, state: GameState, game_counts: Sequence[int]) -> "FrameState":
        """:param game_counts: A match's row of `Batch.game_counts`."""
        ticks, _, blue_goals, orange_goals = game_counts
        cars = list(state.cars.values())
        bodies = [state.ball, *(car.physics for car in cars)]
        return cls(
            ticks / TICKS_PER_SECOND,
            (blue_goals, orange_goals),
            np.array([body.position for body in bodies], float),
            np.array([body.linear_velocity for body in bodies], float),
            np.array([car.physics.forward for car in cars], float).reshape(-1, 3),
            np.array([car.is_orange for car in cars], bool),
            np.array([car.boost_amount for car in cars], float),
            np.array([car.is_boosting for car in cars], bool),
            np.array([car.is_demoed for car in cars], bool),
            np.asarray(state.boost_pad_timers) > 0,
        )

    def towards(self, later: "FrameState", seconds: float, is_same_episode: bool) -> "FrameState":
        """The moment at `seconds`, between two steps. What has been reset or has respawned coasts until then."""
        if seconds >= later.seconds:
            return later
        span, elapsed = later.seconds - self.seconds, seconds - self.seconds
        positions, forwards = self.positions + self.velocities * elapsed, self.forwards
        if is_same_episode:
            travel = later.positions - self.positions
            has_travelled = np.linalg.norm(travel, axis=1, keepdims=True) <= BALL_MAX_SPEED * span
            positions = np.where(has_travelled, self.positions + travel * elapsed / span, positions)
            forwards = forwards + (later.forwards - forwards) * elapsed / span
        return replace(self, seconds=seconds, positions=positions, forwards=forwards)
