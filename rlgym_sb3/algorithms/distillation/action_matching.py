"""Carries actions between a teacher and a student whose action spaces differ, by the controls that they give.

Which action is nearest depends on the car's situation: 1 if it is on the ground, plus 2 if it is at negative x, where a
symmetric player sees a reflection.
"""

import json
import math
from contextlib import suppress

import numpy as np
import torch
from gymnasium import spaces

from rlgym_sb3 import _core
from rlgym_sb3.agents.agent import GameSpec
from rlgym_sb3.agents.components.fixed_episode import fixed_episode
from rlgym_sb3.agents.components.from_task import TaskComponents
from rlgym_sb3.agents.players.base import PlayerError
from rlgym_sb3.agents.policy.distributions import Categorical, distribution_over
from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.random_state import callers_streams_kept
from rlgym_sb3.game.records import fields_of
from rlgym_sb3.game.reflection import SIDEWAYS, sees_reflection
from rlgym_sb3.tasks.actions import Continuous, Lookup, MultiDiscrete

_ON_GROUND, _ACROSS, _N_SITUATIONS = 1, 2, 4
_WHEELS_ON_GROUND = 3
_AXES = 5
_MOST_ACTIONS_TRIED = 4096
# Controls that do nothing just now still decide between actions that are otherwise as near.
_WEIGHT_OF_IDLE_CONTROLS = 0.01
_WEIGHT_OF_JUMP = 3


def situations_in(records: Array, cars: Array) -> Array:
    """That of each car whose flag is set."""
    wheels = fields_of(records, cars.shape[1])["cars"]["wheels_with_contact"][cars]
    is_across = sees_reflection(records, cars.shape[1])[cars]
    return np.asarray(_ON_GROUND * (wheels.sum(axis=1) >= _WHEELS_ON_GROUND) + _ACROSS * is_across)


class ActionMatcher:
    """One player's actions. They mean what they do where its observation is not reflected.

    :param who: The player, as an error names it.
    """

    def __init__(self, game: GameSpec, who: str = "the student") -> None:
        components = game.components
        self.space, self.is_symmetric = components.spaces.action, components.is_symmetric
        self._action = components.action if isinstance(components, TaskComponents) else None
        if self._action is None:
            self._actions, self._controls = _tried_actions(game, who)
        elif isinstance(self._action, Lookup):
            self._controls = self._action._controls()
            self._actions = np.arange(len(self._controls))

    def controls_of(self, actions: Array) -> Array:
        rows = actions.reshape(len(actions), -1)
        if self._action is not None:
            return _core.controls_of(json.dumps(self._action.for_core()), np.ascontiguousarray(rows, np.float32))
        places = np.ravel_multi_index(tuple((rows - self._actions[0]).T), _sizes_of(self.space))
        return np.asarray(np.nan_to_num(self._controls[places]))

    def nearest(self, controls: Array, is_on_ground: bool) -> Array:
        """An action for each row of controls."""
        axes, buttons = controls[:, :_AXES], controls[:, _AXES:]
        if isinstance(self._action, MultiDiscrete):
            return np.hstack([np.round((axes + 1) / 2 * (self._action.bins - 1)), buttons]).astype(np.int64)
        if isinstance(self._action, Continuous):
            return np.hstack([(axes / self._action.gain).clip(-1, 1), 2 * buttons - 1])
        is_known = np.isfinite(self._controls).all(axis=1)
        nearest = _distances(controls, self._controls[is_known], is_on_ground).argmin(axis=1)
        return np.asarray(self._actions[is_known][nearest])

    def nearest_allowed(self, masks: Array, situations: Array) -> Array:
        """For one discrete choice: in each row of masks, each action's nearest among those that the row allows."""
        cases = np.column_stack([masks, situations & _ON_GROUND > 0])
        _, firsts, case_of_row = np.unique(np.packbits(cases, axis=1), axis=0, return_index=True, return_inverse=True)
        nearest, controls = np.tile(np.arange(masks.shape[1]), (len(firsts), 1)), np.nan_to_num(self._controls)
        for of_case, (*allowed, is_on_ground) in zip(nearest, cases[firsts], strict=True):
            if (is_allowed := np.array(allowed)).any():
                distances = _distances(controls[~is_allowed], controls[is_allowed], is_on_ground)
                of_case[~is_allowed] = np.flatnonzero(is_allowed)[distances.argmin(axis=1)]
        return np.asarray(nearest[case_of_row.ravel()])


class Translation:
    """From the controls of one player, as it means them, to the nearest actions of another.

    :param table: The controls of each of the first player's actions, if `spread` is to be used.
    """

    def __init__(self, is_symmetric: bool, to: ActionMatcher, table: Array | None = None) -> None:
        self._reflects, self._to = is_symmetric != to.is_symmetric, to
        self._distribution = distribution_over(to.space)
        if table is not None:
            situations = (np.full(len(table), situation) for situation in range(_N_SITUATIONS))
            self._certain = torch.stack([self.certain(table, situation) for situation in situations])
            """(situations, the first player's actions, the other's parameters)."""

    def actions(self, controls: Array, situations: Array) -> Array:
        if self._reflects:
            controls = np.where((situations & _ACROSS > 0)[:, None], controls * SIDEWAYS, controls)
        actions, is_on_ground = self._to.nearest(controls, is_on_ground=False), situations & _ON_GROUND > 0
        actions[is_on_ground] = self._to.nearest(controls[is_on_ground], is_on_ground=True)
        return actions

    def certain(self, controls: Array, situations: Array) -> torch.Tensor:
        """The parameters of the other player's distribution that give only the nearest actions."""
        return self._distribution.certain(self.actions(controls, situations) - getattr(self._to.space, "start", 0))

    def spread(self, probabilities: torch.Tensor, situations: Array) -> torch.Tensor:
        """The parameters with which the probability of each action of the table goes to the nearest action."""
        of_rows = torch.from_numpy(situations)
        if not isinstance(self._distribution, Categorical):
            return self._certain[of_rows, probabilities.argmax(dim=1)]
        matched = (probabilities @ (self._certain == 0).float())[of_rows, torch.arange(len(situations))]
        return Categorical.with_probabilities(matched)


def _distances(wanted: Array, offered: Array, is_on_ground: bool) -> Array:
    """(wanted, offered): the squared distance between two controls' effects, less a term that is the same in a row."""
    wanted, offered = _effects(wanted, is_on_ground), _effects(offered, is_on_ground)
    return np.asarray(np.square(offered).sum(axis=1) - 2 * wanted @ offered.T)


def _effects(controls: Array, is_on_ground: bool) -> Array:
    """Numbers that are near to each other for controls that do much the same to a car."""
    throttle, steer, pitch, yaw, roll, jump, boost, handbrake = controls.astype(float).T
    if is_on_ground:
        acting = [np.where(boost > 0, 1, throttle), steer, handbrake]
    else:  # Yaw and roll aim a flip alike.
        acting = [pitch, np.where(jump > 0, 0, yaw), np.where(jump > 0, (yaw + roll).clip(-1, 1), roll)]
    return np.column_stack([_WEIGHT_OF_JUMP * jump, boost, *acting, _WEIGHT_OF_IDLE_CONTROLS * controls])


def _sizes_of(space: spaces.Space[object]) -> list[int]:
    """Infinite for one that is not discrete."""
    return list(np.ravel(space.n if isinstance(space, spaces.Discrete) else getattr(space, "nvec", math.inf)).tolist())


def _tried_actions(game: GameSpec, who: str) -> tuple[Array, Array]:
    """Each action of a user's own parser, and the controls with which it ends its step, or NaN if it is never taken."""
    space, n_cars = game.components.spaces.action, sum(game.shape)
    cannot = "The actions of the teacher and the student differ, and cannot be matched"
    if math.prod(sizes := _sizes_of(space)) > _MOST_ACTIONS_TRIED:
        raise UsageError(
            f"{cannot}, since {who} has the actions {space}. A parser of your own must have a Discrete or "
            f"MultiDiscrete space of up to {_MOST_ACTIONS_TRIED:,} actions. A task's actions can all be matched."
        )
    actions = np.indices(sizes).reshape(len(sizes), -1).T.reshape(-1, *space.shape or ()) + getattr(space, "start", 0)
    match, cars = np.zeros(1, int), np.ones((1, n_cars), bool)
    controls = np.full((2, len(actions), n_cars, 8), np.nan)
    with callers_streams_kept():
        parser = game.components.in_play(game.shape, 1, np.random.default_rng(0))
        for in_state, (records, _) in zip(controls, fixed_episode(game.shape, space), strict=False):
            parser.observe(match, records, cars)
            for action, by_car in zip(actions, in_state, strict=True):
                with suppress(PlayerError):  # Masks may rule an action out here.
                    by_car[:] = parser.parse(match, cars, np.stack([action] * n_cars))[:, -1]
    least, most = (extreme.reduce(controls, axis=(0, 2)) for extreme in (np.fmin, np.fmax))
    if (most - least > 1e-4).any() or not np.isfinite(most).all(axis=1).any():
        raise UsageError(
            f"{cannot}, since the action parser of {who} gives one action different controls for different cars or "
            "states."
        )
    return actions, most
