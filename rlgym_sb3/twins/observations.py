"""The observations that build on `DefaultObs`, as RLGym observation builders. This file needs only NumPy and RLGym."""

import copy
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rlgym.rocket_league.api import Car, GameState, PhysicsObject
from rlgym.rocket_league.common_values import BACK_WALL_Y, CAR_MAX_SPEED, GOAL_HEIGHT
from rlgym.rocket_league.obs_builders import DefaultObs

Array = NDArray[Any]

_DEFAULT_FEATURES = 72
_CAR_FRAME_FEATURES = 25
_OTHER_CAR_FEATURES = 16
_THEIR_GOAL = np.array([0, BACK_WALL_Y, GOAL_HEIGHT / 2])
_HALF_TURN = np.array([-1, -1, 1])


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
        return "real", _DEFAULT_FEATURES + _CAR_FRAME_FEATURES + _OTHER_CAR_FEATURES * (cars - 1) if cars else -1

    def _build_obs(self, agent: Hashable, state: GameState, shared_info: dict[str, Any]) -> Array:
        observer, alone = state.cars[agent], copy.copy(state)
        alone.cars = {agent: observer}  # which spares `DefaultObs` the cars that would be cut off
        # The car's own frame turns with the field, so only places on the field are turned for orange.
        body, frame, turn = observer.physics, observer.physics.rotation_mtx, _HALF_TURN if observer.is_orange else 1

        def motions(bodies: list[PhysicsObject]) -> Array:
            both = np.array([(other.position, other.linear_velocity) for other in (body, *bodies)])
            return np.reshape((both[1:] - both[0]) @ frame / CAR_MAX_SPEED, (-1, 6))

        ball, goal = state.ball.position, _THEIR_GOAL * turn
        aims = np.array([ball, goal, goal * _HALF_TURN, goal]) - [*[body.position] * 3, ball]
        distances = np.linalg.norm(aims, axis=1, keepdims=True)
        features = [
            super()._build_obs(agent, alone, shared_info)[:_DEFAULT_FEATURES],
            body.linear_velocity @ frame / CAR_MAX_SPEED,
            body.angular_velocity @ frame / np.pi,
            aims / np.where(distances > 0, distances, 1) @ frame,
            distances[0] / CAR_MAX_SPEED,
            motions([state.ball]),
        ]
        for is_its_team in (True, False):
            team = [car for car in state.cars.values() if (car.team_num == observer.team_num) == is_its_team]
            if cars := [car for car in team if car is not observer]:
                bodies = [car.physics for car in cars]
                places, headings = np.array([(other.position, other.forward) for other in bodies]).swapaxes(0, 1)
                flags = [(car.boost_amount / 100, car.on_ground, car.is_demoed, 1) for car in cars]
                columns = (places * turn / CAR_MAX_SPEED, motions(bodies), headings @ frame, flags)
                features.append(np.concatenate(columns, axis=1))
            features.append(np.zeros(_OTHER_CAR_FEATURES * max(0, (self.zero_padding or 0) - len(team))))
        return np.concatenate(features, axis=None)


class RelativeDefaultObs(DefaultObs):  # type: ignore[misc]
    """Gives what the class of this name in rlgym-tools does, so that an exported bot does not need that package."""

    def _build_obs(self, agent: Hashable, state: GameState, shared_info: dict[str, Any]) -> Any:
        observer, seen = state.cars[agent], copy.copy(state)
        origin, axes = observer.physics, observer.physics.rotation_mtx

        def moved(body: PhysicsObject) -> PhysicsObject:
            local = PhysicsObject()
            vectors = (body.position - origin.position, body.linear_velocity - origin.linear_velocity)
            local.position, local.linear_velocity, local.angular_velocity = (*vectors, body.angular_velocity) @ axes
            local.rotation_mtx = body.rotation_mtx @ axes.T
            return local

        def moved_car(car: Car) -> Car:
            car = copy.copy(car)
            car.physics = car._inverted_physics = moved(car.physics)
            return car

        # Both teams are to see the same, so each body is its own inverse.
        seen.ball = seen._inverted_ball = moved(state.ball)
        seen.cars = {name: car if car is observer else moved_car(car) for name, car in state.cars.items()}
        return super()._build_obs(agent, seen, shared_info)
