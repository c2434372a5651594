"""What an agent's components make of a fixed episode. If that changes, its policy would play on other features.

Saved agents hold the results, so the states and actions here are part of their format and must never change.
"""

import math
import random
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rlgym_sb3.agents.components.base import Components
from rlgym_sb3.agents.components.from_env import EnvComponents, fitted
from rlgym_sb3.agents.players.base import PlayerError
from rlgym_sb3.backends.buffers import Array, arrays_of
from rlgym_sb3.backends.spaces import bounds_of
from rlgym_sb3.common.random_state import callers_streams_kept
from rlgym_sb3.game.records import fields_of, record_type
from rlgym_sb3.game.scoreboard import write_new_game
from rlgym_sb3.game.team_sizes import TeamSize

_STATES = 8
_MOST_ACTIONS_TRIED = 4096
# Far above what differs between processors, and below any change that a trainer would make.
_TOLERANCE = 1e-4
_TIMERS = ("supersonic_time", "boost_active_time", "handbrake", "jump_time", "air_time_since_jump", "flip_time")
_FLAGS = ("is_jumping", "has_jumped", "is_holding_jump", "has_flipped", "has_double_jumped", "is_autoflipping")


class Fingerprint(NamedTuple):
    """Each has a row for each car in each state. NaN marks a value that is not the same each time."""

    observations: Array
    masks: Array
    controls: Array
    """(rows, ticks, 8)"""

    @classmethod
    def of(cls, components: Components, shape: TeamSize, is_masked: bool) -> "Fingerprint":
        first, again = (_play(components, shape, is_masked) for _ in range(2))
        again = again._replace(controls=fitted(again.controls, first.controls.shape[1]))
        return cls(*(np.where(_agree(a, b), a, np.nan).astype(np.float32) for a, b in zip(first, again, strict=True)))

    def change_in(self, now: "Fingerprint") -> str | None:
        """The first difference, in words."""
        ticks = max(self.controls.shape[1], now.controls.shape[1])
        before, now = (each._replace(controls=fitted(each.controls, ticks)) for each in (self, now))
        for name, old, new in zip(self._fields, before, now, strict=True):
            if old.shape != new.shape:
                return f"its {name} had shape {old.shape[1:]}, and now have {new.shape[1:]}"
            if len(changed := np.argwhere(~_agree(old, new) & ~np.isnan(old))):
                place = tuple(changed[0])
                return f"on a fixed state, index {place[-1]} of its {name} was {old[place]:.5g} and is {new[place]:.5g}"
        return None


def stride_of(components: Components, shape: TeamSize, tick_skip: int, fingerprint: Fingerprint) -> int:
    """The most ticks for which the controls always stay the same. A table's few macros are found by trying all."""
    plans, space, n_cars = [fingerprint.controls], components.spaces.action, sum(shape)
    if isinstance(components, EnvComponents) and isinstance(space, spaces.Discrete):
        match, cars = np.zeros(1, int), np.ones((1, n_cars), bool)
        actions = space.start + np.arange(0, space.n, math.ceil(space.n / _MOST_ACTIONS_TRIED))
        with callers_streams_kept():
            in_play = components.in_play(shape, 1, np.random.default_rng(0))
            in_play.observe(match, _state(shape, 0, random.Random(0)), cars)
            for tried in np.resize(actions, (math.ceil(len(actions) / n_cars), n_cars)):
                with suppress(PlayerError):  # Masks may rule an action out here.
                    plans.append(in_play.parse(match, cars, tried))
    changes = (np.flatnonzero((plan[:, 1:] != plan[:, :-1]).any(axis=(0, 2))) + 1 for plan in plans)
    return math.gcd(tick_skip, *np.concatenate(list(changes)).tolist())


def fixed_episode(shape: TeamSize, space: spaces.Space[Any]) -> list[tuple[Array, Array]]:
    """For each step, a batch of one record and an action for each car."""
    return [(records.copy(), _actions(space, shares)) for records, shares in _drawn(shape, space.shape or ())]


@lru_cache
def _drawn(shape: TeamSize, action_shape: tuple[int, ...]) -> list[tuple[Array, Array]]:
    """For each step, a state, and each action's place between its bounds."""
    draws = random.Random(0)
    return [(_state(shape, step, draws), _uniform(draws, 0, 1, sum(shape), *action_shape)) for step in range(_STATES)]


def _agree(a: Array, b: Array) -> Array:
    return np.isclose(a, b, rtol=_TOLERANCE, atol=_TOLERANCE)


def _play(components: Components, shape: TeamSize, is_masked: bool) -> Fingerprint:
    match, cars = np.zeros(1, int), np.ones((1, sum(shape)), bool)
    observations, masks, controls = [], [], []
    with callers_streams_kept():
        random.seed(0)
        np.random.set_bit_generator(np.random.MT19937(0))
        in_play = components.in_play(shape, 1, np.random.default_rng(0))
        in_play.begin(match)
        for records, actions in fixed_episode(shape, components.spaces.action):
            parts = arrays_of(in_play.observe(match, records, cars))
            observations.append(np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1, dtype="f4"))
            masks.append(in_play.masks(match, records, cars) if is_masked else cars.T[:, :0])
            controls.append(in_play.parse(match, cars, actions))
    controls = [fitted(plans, controls[0].shape[1]) for plans in controls]
    return Fingerprint(*(np.concatenate(steps, dtype="f4") for steps in (observations, masks, controls)))


def _uniform(draws: random.Random, low: Any, high: Any, *shape: int) -> Array:
    """`random()` alone is promised to give the same numbers in every version of Python."""
    return _between(low, high, np.reshape([draws.random() for _ in range(math.prod(shape))], shape))


def _between(low: Any, high: Any, shares: Array) -> Array:
    values: Array = low + np.subtract(high, low) * shares
    return values


def _actions(space: spaces.Space[Any], shares: Array) -> Array:
    low, high = bounds_of(space)
    if np.issubdtype(space.dtype, np.floating):
        return _between(np.maximum(low, -1e3), np.minimum(high, 1e3), shares).astype("f4")
    return np.floor(_between(low, np.add(high, 1), shares)).astype(space.dtype)


def _state(shape: TeamSize, step: int, draws: random.Random) -> Array:
    """Not one that play would reach, but one in which every field has a value of its own."""
    n_cars = sum(shape)
    records = np.zeros((1, record_type(n_cars).itemsize), np.uint8)
    state = fields_of(records, n_cars)
    cars = state["cars"][0]
    write_new_game(state[0])
    state["tick_count"], state["gravity"], state["boost_consumption"], state["dodge_deadzone"] = 8 * step, 1, 1, 0.5
    state["boost_pad_timers"] = _uniform(draws, -4, 4, 34).clip(0)
    for bodies, count in ((state, 1), (cars, n_cars)):
        bodies["position"] = _uniform(draws, np.array([-3000, -4000, 100]), np.array([3000, 4000, 900]), count, 3)
        bodies["linear_velocity"] = _uniform(draws, -1200, 1200, count, 3)
        bodies["angular_velocity"] = _uniform(draws, -3, 3, count, 3)
        forward, aside = _uniform(draws, -1, 1, 2, count, 3)
        up = np.cross(forward, aside)
        axes = np.stack([forward, np.cross(up, forward), up], axis=1)
        bodies["rotation_mtx"][..., :3] = axes / np.linalg.norm(axes, axis=2, keepdims=True)
    cars["team_num"], cars["bump_victim_id"] = np.arange(n_cars) >= shape[0], -1
    cars["boost_amount"] = _uniform(draws, -25, 100, n_cars).clip(0)
    cars["demo_respawn_timer"] = _uniform(draws, -12, 3, n_cars).clip(0)
    cars["ball_touches"] = _uniform(draws, 0, 1, n_cars) < (0.3 if step else 0)
    cars["wheels_with_contact"] = _uniform(draws, 0, 1, n_cars, 1) < 0.5
    cars["flip_torque"] = _uniform(draws, -1, 1, n_cars, 3) * [1, 1, 0]
    for name in _TIMERS:
        cars[name] = _uniform(draws, -1, 1, n_cars).clip(0)
    for name in _FLAGS:
        cars[name] = _uniform(draws, 0, 1, n_cars) < 0.4
    return records
