"""The `entities` observation as an RLGym observation builder."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from rlgym.rocket_league.api import Car, GameState
from rlgym.rocket_league.common_values import BOOST_LOCATIONS, CAR_MAX_SPEED

from rlgym_sb3.twins.places import Array, PaddedObs, other_cars

WIDTH = 32
PAD_COUNT = len(BOOST_LOCATIONS)

_PRESENT, _OBSERVER, _TEAM_MATE, _OPPONENT, _BALL, _PAD = range(6)
_POSITION, _VELOCITY, _FORWARD, _UP, _OFFSET, _LOCAL_VELOCITY, _LOCAL_SPIN = (slice(i, i + 3) for i in range(6, 27, 3))
_BOOST, _TIMER = 27, 28
_HALF_TURN = np.array([-1, -1, 1])
# RLGym has one pad of orange's half two units out of place, so that half is taken from blue's.
_BLUES_PADS = np.array(BOOST_LOCATIONS)[: PAD_COUNT // 2] * [1, 1, 0]
_PADS = np.zeros((PAD_COUNT, WIDTH))
_PADS[:, [_PRESENT, _PAD]] = 1
_PADS[:, _POSITION] = np.concatenate([_BLUES_PADS, _BLUES_PADS[::-1] * _HALF_TURN]) / CAR_MAX_SPEED
_PADS[:, _BOOST] = 0.12
_PADS[[3, 4, 15, 18, 29, 30], _BOOST] = 1


class EntitiesObs(PaddedObs):
    """The car, the ball, optionally the pads, and the other cars, as rows of one width that are laid end to end.

    :param zero_padding: The size to which each team is filled with rows of zeros, or None.
    :param pads: Whether each boost pad has a row.
    """

    def __init__(self, zero_padding: int | None = 3, pads: bool = False) -> None:
        super().__init__(zero_padding, WIDTH * (2 + PAD_COUNT * pads), WIDTH)
        self.pads = pads

    def build_obs(self, agents: list[Hashable], state: GameState, shared_info: dict[str, Any]) -> dict[Hashable, Array]:
        return {agent: self._build_obs(state.cars[agent], state) for agent in agents}

    def _build_obs(self, observer: Car, state: GameState) -> Array:
        mates, opponents = other_cars(state, observer, self.zero_padding)
        cars = [observer, None, *mates, *opponents]
        kinds = [_OBSERVER, _BALL, *[_TEAM_MATE] * len(mates), *[_OPPONENT] * len(opponents)]
        rows = np.zeros((len(cars), WIDTH))
        for row, kind, car in zip(rows, kinds, cars, strict=True):
            if car is not None:
                row[_FORWARD], row[_UP] = car.physics.forward, car.physics.up
                row[_BOOST:] = (
                    car.boost_amount / 100,
                    car.demo_respawn_timer / 10,
                    car.on_ground,
                    car.has_flip,
                    car.is_jumping,
                )
            elif kind != _BALL:
                continue
            body, row[_PRESENT], row[kind] = state.ball if car is None else car.physics, 1, 1
            row[_POSITION], row[_VELOCITY], row[_LOCAL_SPIN] = (
                body.position,
                body.linear_velocity,
                body.angular_velocity,
            )
        rows[:, _POSITION.start : _VELOCITY.stop] /= CAR_MAX_SPEED

        frame = observer.physics.rotation_mtx
        rows[:, _LOCAL_VELOCITY] = rows[:, _VELOCITY] @ frame
        rows[:, _LOCAL_SPIN] = rows[:, _LOCAL_SPIN] @ frame / np.pi
        if observer.is_orange:
            rows[:, _POSITION.start : _UP.stop] *= np.tile(_HALF_TURN, 4)
            frame = frame * _HALF_TURN[:, None]
        if self.pads:
            rows = np.concatenate([rows[:2], _PADS, rows[2:]])
            rows[2 : 2 + PAD_COUNT, _TIMER] = state.boost_pad_timers[:: -1 if observer.is_orange else 1] / 10
        rows[:, _OFFSET] = (rows[:, _POSITION] - rows[0, _POSITION]) @ frame * rows[:, [_PRESENT]]
        return rows.ravel()
