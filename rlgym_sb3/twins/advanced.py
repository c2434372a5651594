"""The `advanced` observation as an RLGym observation builder."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from rlgym.rocket_league.api import Car, GameState, PhysicsObject
from rlgym.rocket_league.common_values import CAR_MAX_SPEED

from rlgym_sb3.twins.places import Array, PaddedObs, other_cars
from rlgym_sb3.twins.shared_info import controls_of

CAR_FEATURES = 29

_POSITION, _VELOCITY, _SPIN = 1 / 5000, 1 / CAR_MAX_SPEED, 1 / 3
_BALL_SCALES = np.array([[_POSITION], [_VELOCITY], [_SPIN]])
_CAR_SCALES = np.array([_POSITION, 1, 1, _VELOCITY, _SPIN, _SPIN, _POSITION, _VELOCITY])[:, None]


class AdvancedObs(PaddedObs):
    """Has the features of GigaLearn's `AdvancedObs`. The env's action parser must be a `DelayedRepeatAction`.

    :param zero_padding: The size to which each team is filled with zeros, or None.
    :param opposite_pad_timers: A pad that has been taken shows the timer of the opposite pad, as in GigaLearn.
    """

    def __init__(self, zero_padding: int | None = None, opposite_pad_timers: bool = True) -> None:
        super().__init__(zero_padding, 51 + CAR_FEATURES, CAR_FEATURES)
        self.opposite_pad_timers = opposite_pad_timers

    def build_obs(self, agents: list[Hashable], state: GameState, shared_info: dict[str, Any]) -> dict[Hashable, Array]:
        return {agent: self._build_obs(state.cars[agent], state, controls_of(agent, shared_info)) for agent in agents}

    def _build_obs(self, observer: Car, state: GameState, controls: Array) -> Array:
        side, ball = -1 if observer.is_orange else 1, state.ball
        turn, timers = np.array([side, side, 1]), state.boost_pad_timers[::side]
        shown = timers[::-1] if self.opposite_pad_timers else timers
        mates, opponents = other_cars(state, observer, self.zero_padding)
        features = [
            np.array([ball.position, ball.linear_velocity, ball.angular_velocity]) * turn * _BALL_SCALES,
            controls,
            1 / (1 + np.where(timers > 0, shown, 0)),
        ]
        for car in (observer, *mates, *opponents):
            features += [np.zeros(CAR_FEATURES)] if car is None else _features_of(car, ball, turn)
        return np.concatenate(features, axis=None)


def _features_of(car: Car, ball: PhysicsObject, turn: Array) -> list[Any]:
    body, on_ground = car.physics, car.on_ground
    on_the_field = (body.position, body.forward, body.up, body.linear_velocity, body.angular_velocity)
    from_the_car = (body.angular_velocity, ball.position - body.position, ball.linear_velocity - body.linear_velocity)
    vectors = np.array([*on_the_field, *from_the_car], float)
    vectors[:5] *= turn
    vectors[5:] = vectors[5:] @ body.rotation_mtx
    flags = [car.boost_amount / 100, on_ground, on_ground or car.has_flip, car.is_demoed, car.has_jumped]
    return [vectors * _CAR_SCALES, flags]
