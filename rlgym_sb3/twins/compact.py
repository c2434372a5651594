"""The observations `compact` and `further_cars` as RLGym observation builders. This file needs only NumPy and RLGym."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rlgym.api import ObsBuilder
from rlgym.rocket_league import common_values as game
from rlgym.rocket_league.api import Car, GameState

Array = NDArray[Any]

_FIRST_FEATURES = 63
_OTHER_CAR_FEATURES = 15
_LINEAR = 1 / game.CAR_MAX_SPEED
CLOSE = 400
_USUAL_SPEED = 1800
_LONGEST_FORECAST = 2
_BOUNCINESS = 0.6
_RESTING = game.BALL_RESTING_HEIGHT
_LOWEST = np.array([_RESTING - game.SIDE_WALL_X, _RESTING - game.BACK_WALL_Y, _RESTING])
_HIGHEST = np.array([*-_LOWEST[:2], np.inf])
_THEIR_GOAL = np.array([0, game.BACK_WALL_Y, game.GOAL_HEIGHT / 2])
_OWN_GOAL = _THEIR_GOAL * [1, -1, 1]
BIG_PADS = [3, 4, 15, 18, 29, 30]
_PAD_PLACES = np.array(game.BOOST_LOCATIONS)[BIG_PADS] * [1, 1, 0]


class CompactObs(ObsBuilder):  # type: ignore[misc]
    """The car, the ball and its forecast, a big pad, and the team-mates and opponents that are nearest to the ball.

    :param symmetric: Reflects what a car at negative x sees. The parser must then be in a `ReflectedAction`.
    """

    reflects_other_parts = False
    """Set by a task, whose `JoinedObs` then shows its other builders the same reflection."""

    def __init__(self, others: int = 1, symmetric: bool = False) -> None:
        self.others = others
        self.symmetric = symmetric

    def get_obs_space(self, agent: Hashable) -> tuple[str, int]:
        return "real", _FIRST_FEATURES + 2 * self.others * _OTHER_CAR_FEATURES

    def reset(self, agents: list[Hashable], initial_state: GameState, shared_info: dict[str, Any]) -> None:
        """There is nothing to remember."""

    def build_obs(self, agents: list[Hashable], state: GameState, shared_info: dict[str, Any]) -> dict[Hashable, Array]:
        return {agent: self._build_obs(state.cars[agent], state) for agent in agents}

    def _build_obs(self, observer: Car, state: GameState) -> Array:
        view = _View(observer, state, self.symmetric)
        features = [*view.of_car(), *view.of_ball(game.GRAVITY * state.config.gravity), view.of_pad(state)]
        for is_its_team in (True, False):
            cars = nearest_to_ball(state, observer, is_its_team)
            for place in range(self.others):
                features += view.of_other(cars, place)
        return np.concatenate(features)


class FurtherCarsObs(ObsBuilder):  # type: ignore[misc]
    """The cars that `CompactObs` leaves out by default, in teams of up to `padding`."""

    def __init__(self, padding: int = 3) -> None:
        self.padding = padding

    def get_obs_space(self, agent: Hashable) -> tuple[str, int]:
        return "real", self._n_places * _OTHER_CAR_FEATURES

    def reset(self, agents: list[Hashable], initial_state: GameState, shared_info: dict[str, Any]) -> None:
        """There is nothing to remember."""

    def build_obs(self, agents: list[Hashable], state: GameState, shared_info: dict[str, Any]) -> dict[Hashable, Array]:
        return {agent: self._build_obs(state.cars[agent], state) for agent in agents}

    @property
    def _n_places(self) -> int:
        """All cars but the observer, and the nearest of each team."""
        return 2 * self.padding - 3

    def _build_obs(self, observer: Car, state: GameState) -> Array:
        view = _View(observer, state, symmetric=False)
        teams = [nearest_to_ball(state, observer, is_its_team) for is_its_team in (False, True)]
        places = (view.of_other(teams[place % 2], 1 + place // 2) for place in range(self._n_places))
        return np.concatenate([part for features in places for part in features])


def nearest_to_ball(state: GameState, observer: Car, is_its_team: bool) -> list[Car]:
    """The team-mates or the opponents that it sees, beginning with the nearest to the ball."""
    ball = state.ball.position.tolist()
    seen = (car for car in state.cars.values() if car is not observer and not car.is_demoed)
    team = (car for car in seen if (car.team_num == observer.team_num) == is_its_team)
    return sorted(team, key=lambda car: whole_distance(car.physics.position.tolist(), ball))


def magnified(offset: Array) -> Array:
    return np.asarray(np.clip(offset / CLOSE, -1, 1))


class _View:
    """A car and the ball, turned so that the car attacks positive y."""

    def __init__(self, car: Car, state: GameState, symmetric: bool) -> None:
        turn = -1 if car.is_orange else 1
        self._hand = hand = -1 if symmetric and turn * car.physics.position[0] < 0 else 1
        self._car, self._signs = car, np.array([turn * hand, turn, 1.0])
        self._frame = car.physics.rotation_mtx * self._signs[:, None] * [1, hand, 1]
        self._place, self._velocity = car.physics.position * self._signs, car.physics.linear_velocity * self._signs
        self._ball, self._ball_velocity = state.ball.position * self._signs, state.ball.linear_velocity * self._signs

    def of_car(self) -> list[Any]:
        car, frame = self._car, self._frame
        return [
            self._place * _LINEAR,
            frame[:, 0],
            frame[:, 2],
            self._velocity @ frame * _LINEAR,
            car.physics.angular_velocity * self._signs @ frame * (self._hand / np.pi),
            [car.boost_amount / 100, car.on_ground, car.can_flip, car.is_jumping, car.is_flipping],
            _unit(_THEIR_GOAL - self._place) @ frame,
            _unit(_OWN_GOAL - self._place) @ frame,
        ]

    def of_ball(self, gravity: float) -> list[Any]:
        ball, velocity, frame = self._ball, self._ball_velocity, self._frame
        features = [
            velocity * _LINEAR,
            (velocity - self._velocity) @ frame * _LINEAR,
            magnified((ball - self._place) @ frame),
            _unit(_THEIR_GOAL - ball) @ frame,
        ]
        seconds = min(math.dist(ball, self._place) / _USUAL_SPEED, _LONGEST_FORECAST)
        for place in (ball, _forecast(ball, velocity, gravity, seconds)):
            features += [place * _LINEAR, *self._way_to(place)]
            # On the ground's plane, dividing by a complex number turns back by its angle.
            spot, goal = complex(*place[:2].tolist()), game.BACK_WALL_Y * 1j
            approach = spot - complex(*self._place[:2].tolist())
            for turn in (line / approach if approach else 0j for line in (goal - spot, spot + goal)):
                features.append([turn.real / (abs(turn) or 1), turn.imag / (abs(turn) or 1)])
        return features

    def of_pad(self, state: GameState) -> list[float]:
        """The nearest big pad that is there to take."""
        if not (places := (_PAD_PLACES[state.boost_pad_timers[BIG_PADS] <= 0] * self._signs).tolist()):
            return [0, 0, 0]
        here = self._place.tolist()
        direction, distance = self._way_to(min(places, key=lambda pad: (whole_distance(pad, here), pad)))
        return [*direction[:2].tolist(), *distance]

    def of_other(self, cars: list[Car], index: int) -> list[Any]:
        if index >= len(cars):
            return [np.zeros(_OTHER_CAR_FEATURES)]
        car = cars[index]
        place, heading = car.physics.position * self._signs, car.physics.forward * self._signs
        to_ball = [math.dist(self._ball, place) * _LINEAR, heading @ _unit(self._ball - place)]
        return [
            place * _LINEAR,
            car.physics.linear_velocity * self._signs * _LINEAR,
            *self._way_to(place),
            [*to_ball, car.boost_amount / 100, car.on_ground, 1],
        ]

    def _way_to(self, place: Any) -> tuple[Array, list[float]]:
        offset = (place - self._place) @ self._frame
        distance = math.hypot(*offset.tolist())
        return offset / (distance or 1), [distance * _LINEAR]


def _unit(vector: Array) -> Array:
    return vector / (math.hypot(*vector.tolist()) or 1)


def whole_distance(a: list[float], b: list[float]) -> int:
    """Rounded, so that the last bits do not choose between two that are equally near."""
    return int(math.dist(a, b))


def _forecast(ball: Array, velocity: Array, gravity: float, seconds: float) -> Array:
    """Roughly where the ball will be, in a box with no goals and with one bounce off each side."""
    place = ball + velocity * seconds
    place[2] -= gravity * seconds**2 / 2
    inside = np.clip(place, _LOWEST, _HIGHEST)
    rebound = (inside - place) * _BOUNCINESS
    if rebound[2] > 0 and gravity > 0:
        impact = math.sqrt(velocity[2] ** 2 + 2 * gravity * max(ball[2] - _RESTING, 0))
        since = max(seconds - (velocity[2] + impact) / gravity, 0)
        rebound[2] = max(since * (_BOUNCINESS * impact - gravity * since / 2), 0)
    return np.asarray(inside + rebound)
