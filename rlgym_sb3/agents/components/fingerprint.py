"""What an agent's components make of a fixed episode. If that changes, its policy would play on other features."""

import math
import random
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from rlgym_sb3.agents.components.base import Components
from rlgym_sb3.agents.components.fixed_episode import fixed_episode
from rlgym_sb3.agents.components.from_env import EnvComponents, fitted
from rlgym_sb3.agents.components.from_task import TaskComponents
from rlgym_sb3.agents.players.base import PlayerError
from rlgym_sb3.backends.buffers import Array, arrays_of
from rlgym_sb3.common.random_state import callers_streams_kept
from rlgym_sb3.game.team_sizes import TeamSize

_MOST_ACTIONS_TRIED = 4096
# Far above what differs between processors, and below any change that a trainer would make.
_TOLERANCE = 1e-4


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

    def change_in_meaning(self, now: "Fingerprint", components: Components) -> str | None:
        """Of an observation or an action. Another algorithm may have no masks, and a task may have another delay.

        :param components: Those that `now` is of.
        """
        before = self._replace(masks=now.masks)
        if isinstance(components, TaskComponents):
            before, now = (each._replace(controls=each.controls[:, -1:]) for each in (before, now))
        return before.change_in(now)


def stride_of(components: Components, shape: TeamSize, tick_skip: int, fingerprint: Fingerprint) -> int:
    """The most ticks for which the controls always stay the same. A table's few macros are found by trying all."""
    plans, space, n_cars = [fingerprint.controls], components.spaces.action, sum(shape)
    if isinstance(components, EnvComponents) and isinstance(space, spaces.Discrete):
        match, cars = np.zeros(1, int), np.ones((1, n_cars), bool)
        actions = space.start + np.arange(0, space.n, math.ceil(space.n / _MOST_ACTIONS_TRIED))
        with callers_streams_kept():
            in_play = components.in_play(shape, 1, np.random.default_rng(0))
            in_play.observe(match, fixed_episode(shape, space)[0][0], cars)
            for tried in np.resize(actions, (math.ceil(len(actions) / n_cars), n_cars)):
                with suppress(PlayerError):  # Masks may rule an action out here.
                    plans.append(in_play.parse(match, cars, tried))
    changes = (np.flatnonzero((plan[:, 1:] != plan[:, :-1]).any(axis=(0, 2))) + 1 for plan in plans)
    return math.gcd(tick_skip, *np.concatenate(list(changes)).tolist())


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
