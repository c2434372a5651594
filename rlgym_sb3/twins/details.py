"""The `details` observation as an RLGym observation builder. This file needs only NumPy and RLGym."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rlgym.api import ObsBuilder
from rlgym.rocket_league import common_values as game
from rlgym.rocket_league.api import Car, GameState, PhysicsObject

from rlgym_sb3.twins.compact import BIG_PADS, CLOSE, magnified, nearest_to_ball, whole_distance

Array = NDArray[Any]

_SIZE = 51
_OPPONENT_FEATURES = 22
_LINEAR = 1 / game.CAR_MAX_SPEED
_RESPAWN_SECONDS = 3
_BIG_PAD_SECONDS = 10
_TOP_SPIN = 6
_THREAT_SECONDS = 4
_PAD_SECONDS = 0.5
_SLOW = 50
_SMALL_PADS = np.setdiff1d(np.arange(len(game.BOOST_LOCATIONS)), BIG_PADS)
# Two of RLGym's places are a few units from those that their opposite pads give.
_FIRST_HALF = np.array(game.BOOST_LOCATIONS)[: len(game.BOOST_LOCATIONS) // 2] * [1, 1, 0]
_SMALL_PAD_PLACES = np.concatenate([_FIRST_HALF, -_FIRST_HALF[::-1]])[_SMALL_PADS]


class DetailsObs(ObsBuilder):  # type: ignore[misc]
    """The car's timers, the ball's spin and course, the pose of the opponent that is nearest to the ball, and pads."""

    def get_obs_space(self, agent: Hashable) -> tuple[str, int]:
        return "real", _SIZE

    def reset(self, agents: list[Hashable], initial_state: GameState, shared_info: dict[str, Any]) -> None:
        """There is nothing to remember."""

    def build_obs(self, agents: list[Hashable], state: GameState, shared_info: dict[str, Any]) -> dict[Hashable, Array]:
        return {agent: np.concatenate(_features(state.cars[agent], state)) for agent in agents}


def _features(car: Car, state: GameState) -> list[Any]:
    body, ball = (car.inverted_physics, state.inverted_ball) if car.is_orange else (car.physics, state.ball)
    seconds, miss = _closest_pass(body, ball)
    features = [
        _of_car(car),
        ball.angular_velocity @ body.rotation_mtx / _TOP_SPIN,
        _height_and_speed(ball),
        magnified(miss @ body.rotation_mtx),
        [seconds, *_threat(ball)],
    ]
    if opponents := nearest_to_ball(state, car, is_its_team=False):
        opponent = opponents[0]
        features += _of_opponent(body, ball, opponent, opponent.inverted_physics if car.is_orange else opponent.physics)
    else:
        features.append(np.zeros(_OPPONENT_FEATURES))
    return features + _of_pads(state.inverted_boost_pad_timers if car.is_orange else state.boost_pad_timers, body)


def _of_car(car: Car) -> list[float]:
    return [
        car.has_flip,
        car.is_holding_jump,
        min(car.air_time_since_jump / game.DOUBLEJUMP_MAX_DELAY, 1),
        min(car.flip_time, 1),
        car.handbrake,
        *_height_and_speed(car.physics),
        math.sqrt(car.boost_amount / 100),
        car.demo_respawn_timer / _RESPAWN_SECONDS,
    ]


def _threat(ball: PhysicsObject) -> list[float]:
    (x, y, _), (speed_x, speed_y, _) = ball.position.tolist(), ball.linear_velocity.tolist()
    way = math.copysign(1, speed_y)
    seconds = min(max(game.BACK_WALL_Y - way * y, 1) / abs(speed_y) if speed_y else math.inf, _THREAT_SECONDS)
    urgency = way * (1 - seconds / _THREAT_SECONDS)
    crossing = (x + speed_x * seconds) / game.GOAL_CENTER_TO_POST
    on_target, side = min(max(2.5 - 2 * abs(crossing), 0), 1), min(max(crossing / 2, -1), 1)
    return [urgency, abs(urgency) * side, urgency * on_target]


def _of_opponent(body: PhysicsObject, ball: PhysicsObject, car: Car, other: PhysicsObject) -> list[Any]:
    frame, to_ball = body.rotation_mtx, ball.position - other.position
    seconds, miss = _closest_pass(other, ball)
    # On the ground's plane, dividing by a complex number turns back by its angle.
    approach, shot = complex(*to_ball[:2].tolist()), -game.BACK_WALL_Y * 1j - complex(*ball.position[:2].tolist())
    turn = shot / approach if approach else 0j
    return [
        other.forward @ frame,
        other.up @ frame,
        (other.linear_velocity - body.linear_velocity) @ frame * _LINEAR,
        magnified((other.position - body.position) @ frame / 2),
        magnified(to_ball @ other.rotation_mtx),
        [seconds, min(math.hypot(*miss.tolist()) / CLOSE / 2, 1), car.has_flip, car.is_flipping],
        [other.angular_velocity @ other.up / np.pi, turn.real / (abs(turn) or 1), turn.imag / (abs(turn) or 1)],
    ]


def _of_pads(timers: Array, body: PhysicsObject) -> list[Any]:
    ahead = (body.position + body.linear_velocity * _PAD_SECONDS).tolist()
    places = _SMALL_PAD_PLACES[timers[_SMALL_PADS] <= 0].tolist()
    nearest = min(places, key=lambda pad: (whole_distance(pad, ahead), pad), default=body.position)
    return [magnified((nearest - body.position) @ body.rotation_mtx / 4)[:2], timers[BIG_PADS] / _BIG_PAD_SECONDS]


def _closest_pass(car: PhysicsObject, ball: PhysicsObject) -> tuple[float, Array]:
    offset, velocity = ball.position - car.position, ball.linear_velocity - car.linear_velocity
    seconds = min(max(float(-(offset @ velocity) / (velocity @ velocity + _SLOW**2)), 0), 1)
    return seconds, offset + velocity * seconds


def _height_and_speed(body: PhysicsObject) -> list[float]:
    return [min(float(body.position[2]) / CLOSE, 1), math.hypot(*body.linear_velocity.tolist()) * _LINEAR]
