"""The `ball_prediction` observation as an RLGym observation builder."""

from collections.abc import Hashable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from rlgym.api import ObsBuilder
from rlgym.rocket_league.api import Car, GameState
from rlgym.rocket_league.common_values import CAR_MAX_SPEED, GRAVITY, TICKS_PER_SECOND

from rlgym_sb3.twins.trajectory import predict_ball

Array = NDArray[Any]
Frame = Literal["team", "car", "both"]

_HALF_TURN = np.array([-1, -1, 1])


def ticks_of(seconds: Sequence[float]) -> list[int]:
    return [round(time * TICKS_PER_SECOND) for time in seconds]


class BallPredictionObs(ObsBuilder):  # type: ignore[misc]
    """Where the ball will be if no car touches it.

    :param seconds: The times ahead, in rising order.
    :param frame: Whether each is seen on the field, from the car, or in both ways.
    :param velocities: Whether each position is followed by a velocity.
    """

    def __init__(self, seconds: Sequence[float], frame: Frame = "both", velocities: bool = False) -> None:
        self.seconds, self.frame, self.velocities = tuple(seconds), frame, velocities

    def get_obs_space(self, agent: Hashable) -> tuple[str, int]:
        return "real", len(self.seconds) * (1 + (self.frame == "both")) * 3 * (1 + self.velocities)

    def reset(self, agents: list[Hashable], initial_state: GameState, shared_info: dict[str, Any]) -> None:
        """There is nothing to remember."""

    def build_obs(self, agents: list[Hashable], state: GameState, shared_info: dict[str, Any]) -> dict[Hashable, Array]:
        if not agents:
            return {}
        # The core begins from float32, and a bounce would magnify the difference.
        ball = np.array([state.ball.position, state.ball.linear_velocity, state.ball.angular_velocity], np.float32)
        position, velocity, spin = map(tuple, ball.tolist())
        gravity = GRAVITY * float(np.float32(state.config.gravity))
        motions = np.array(predict_ball(position, velocity, spin, gravity, ticks_of(self.seconds)))
        return {agent: self._seen_by(state.cars[agent], motions) for agent in agents}

    def _seen_by(self, car: Car, motions: Array) -> Array:
        body, views = car.physics, []
        if self.frame != "car":
            views.append(motions * _HALF_TURN if car.is_orange else motions)
        if self.frame != "team":
            views.append((motions - [body.position, body.linear_velocity]) @ body.rotation_mtx)
        return np.ravel(np.stack(views, axis=1)[:, :, : 1 + self.velocities] / CAR_MAX_SPEED)
