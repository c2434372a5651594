"""The `relative` observation as an RLGym observation builder. This file needs only NumPy and RLGym."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rlgym.rocket_league.api import Car, GameState, PhysicsObject
from rlgym.rocket_league.common_values import BACK_WALL_Y, CAR_MAX_SPEED, GOAL_HEIGHT
from rlgym.rocket_league.obs_builders import DefaultObs

Array = NDArray[Any]

_DEFAULT_FEATURES = 72
_OWN_FRAME_FEATURES = 25
_OTHER_CAR_FEATURES = 16
_THEIR_GOAL = np.array([0, BACK_WALL_Y, GOAL_HEIGHT / 2])
_OWN_GOAL = _THEIR_GOAL * [1, -1, 1]


class RelativeObs(DefaultObs):  # type: ignore[misc]
    """`DefaultObs`'s ball, pads and own car, and then the goals, the ball and the other cars in the car's own frame.

    :param zero_padding: The size to which each team is filled with zeros, or None.
    """

    def __init__(self, zero_padding: int | None = 3) -> None:
        super().__init__(zero_padding)

    def get_obs_space(self, agent: Hashable) -> tuple[str, int]:
        padding = self.zero_padding or 0
        teams = [] if self._state is None else [car.team_num for car in self._state.cars.values()]
        cars = max(teams.count(0), padding) + max(teams.count(1), padding)
        return "real", _DEFAULT_FEATURES + _OWN_FRAME_FEATURES + _OTHER_CAR_FEATURES * (cars - 1) if cars else -1

    def _build_obs(self, agent: Hashable, state: GameState, shared_info: dict[str, Any]) -> Array:
        own = state.cars[agent]

        def seen(car: Car) -> PhysicsObject:
            return car.inverted_physics if own.is_orange else car.physics

        body, ball = seen(own), state.inverted_ball if own.is_orange else state.ball
        frame = body.rotation_mtx

        def motion(other: PhysicsObject) -> Array:
            offsets = np.array([other.position - body.position, other.linear_velocity - body.linear_velocity])
            return np.ravel(offsets @ frame / CAR_MAX_SPEED)

        aims = np.array([ball.position, _THEIR_GOAL, _OWN_GOAL, _THEIR_GOAL]) - [*[body.position] * 3, ball.position]
        distances = np.linalg.norm(aims, axis=1, keepdims=True)
        features = [
            super()._build_obs(agent, state, shared_info)[:_DEFAULT_FEATURES],
            body.linear_velocity @ frame / CAR_MAX_SPEED,
            body.angular_velocity @ frame / np.pi,
            np.ravel(aims / np.where(distances > 0, distances, 1) @ frame),
            distances[0] / CAR_MAX_SPEED,
            motion(ball),
        ]
        for is_own_team in (True, False):
            team = {key: car for key, car in state.cars.items() if (car.team_num == own.team_num) == is_own_team}
            for car in (car for key, car in team.items() if key != agent):
                other = seen(car)
                flags = [car.boost_amount / 100, car.on_ground, car.is_demoed, 1]
                features += [other.position / CAR_MAX_SPEED, motion(other), other.forward @ frame, flags]
            features.append(np.zeros(_OTHER_CAR_FEATURES * max(0, (self.zero_padding or 0) - len(team))))
        return np.concatenate(features)
