"""Finds the student's action that comes nearest to a public bot's controls, since their action spaces differ."""

import math
from contextlib import suppress

import numpy as np
from gymnasium import spaces

from rlgym_sb3.agents.agent import GameSpec
from rlgym_sb3.agents.components.fixed_episode import fixed_episode
from rlgym_sb3.agents.components.from_task import TaskComponents
from rlgym_sb3.agents.players.base import PlayerError
from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.random_state import callers_streams_kept
from rlgym_sb3.tasks.actions import Continuous, Lookup, MultiDiscrete

_AXES = 5
_MOST_ACTIONS_TRIED = 4096
# Controls that do nothing just now still decide between actions that are otherwise as near.
_WEIGHT_OF_IDLE_CONTROLS = 0.01
_WEIGHT_OF_JUMP = 3


class ActionMatcher:
    """Its actions mean what they do where the student's observation is not reflected."""

    def __init__(self, student: GameSpec) -> None:
        components = student.components
        self._action = components.action if isinstance(components, TaskComponents) else None
        if self._action is None:
            self._actions, self._controls = _tried_actions(student)
        elif isinstance(self._action, Lookup):
            self._controls = self._action._controls()
            self._actions = np.arange(len(self._controls))

    def nearest(self, controls: Array, is_on_ground: bool) -> Array:
        """An action for each row of controls."""
        axes, buttons = controls[:, :_AXES], controls[:, _AXES:]
        if isinstance(self._action, MultiDiscrete):
            return np.hstack([np.round((axes + 1) / 2 * (self._action.bins - 1)), buttons]).astype(np.int64)
        if isinstance(self._action, Continuous):
            return np.hstack([(axes / self._action.gain).clip(-1, 1), 2 * buttons - 1])
        wanted, offered = _effects(controls, is_on_ground), _effects(self._controls, is_on_ground)
        # The squared distance, less a term that is the same for all of the student's actions.
        distances = np.square(offered).sum(axis=1) - 2 * wanted @ offered.T
        return np.asarray(self._actions[distances.argmin(axis=1)])


def _effects(controls: Array, is_on_ground: bool) -> Array:
    """Numbers that are near to each other for controls that do much the same to a car."""
    throttle, steer, pitch, yaw, roll, jump, boost, handbrake = controls.astype(float).T
    if is_on_ground:
        acting = [np.where(boost > 0, 1, throttle), steer, handbrake]
    else:  # Yaw and roll aim a flip alike.
        acting = [pitch, np.where(jump > 0, 0, yaw), np.where(jump > 0, (yaw + roll).clip(-1, 1), roll)]
    return np.column_stack([_WEIGHT_OF_JUMP * jump, boost, *acting, _WEIGHT_OF_IDLE_CONTROLS * controls])


def _tried_actions(student: GameSpec) -> tuple[Array, Array]:
    """Each action that a user's own parser takes, and the controls with which it ends its step."""
    space, n_cars = student.components.spaces.action, sum(student.shape)
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else getattr(space, "nvec", math.inf)).tolist()
    if math.prod(sizes) > _MOST_ACTIONS_TRIED:
        raise UsageError(
            f"A public bot cannot teach the actions {space}. A parser of your own must have a Discrete or "
            f"MultiDiscrete space of up to {_MOST_ACTIONS_TRIED:,} actions. A task's actions can all be taught."
        )
    actions = np.indices(sizes).reshape(len(sizes), -1).T.reshape(-1, *space.shape or ()) + getattr(space, "start", 0)
    match, cars = np.zeros(1, int), np.ones((1, n_cars), bool)
    controls = np.full((2, len(actions), n_cars, 8), np.nan)
    with callers_streams_kept():
        parser = student.components.in_play(student.shape, 1, np.random.default_rng(0))
        for in_state, (records, _) in zip(controls, fixed_episode(student.shape, space), strict=False):
            parser.observe(match, records, cars)
            for action, by_car in zip(actions, in_state, strict=True):
                with suppress(PlayerError):  # Masks may rule an action out here.
                    by_car[:] = parser.parse(match, cars, np.stack([action] * n_cars))[:, -1]
    least, most = (extreme.reduce(controls, axis=(0, 2)) for extreme in (np.fmin, np.fmax))
    if (most - least > 1e-4).any() or not (is_known := np.isfinite(most).all(axis=1)).any():
        raise UsageError(
            "A public bot cannot teach this student, since its action parser gives one action different controls for "
            "different cars or states."
        )
    return actions[is_known], most[is_known]
