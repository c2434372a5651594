"""The action parsers that RLGym lacks, and action masks. This file needs only NumPy and RLGym.

Each parser gives one tick of controls: wrap it in RLGym's `RepeatAction`.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rlgym.api import ActionParser
from rlgym.rocket_league.action_parsers import LookupTableAction
from rlgym.rocket_league.api import Car, GameState

Array = NDArray[Any]

_AXES = 5
_BUTTONS = 3
_SIDEWAYS = np.array([1, -1, 1, -1, -1, 1, 1, 1], np.float32)
_PRESSED = LookupTableAction.make_lookup_table().T != 0
_, _, _TILTS, _, _ROLLS, _JUMPS, _BOOSTS, _ = _PRESSED


class _EightControls(ActionParser):  # type: ignore[misc]
    """Throttle, steer, pitch, yaw and roll, and then jump, boost and handbrake, which are pressed above 0."""

    def reset(self, agents: list[Hashable], initial_state: GameState, shared_info: dict[str, Any]) -> None:
        """There is nothing to remember."""

    def parse_actions(
        self, actions: dict[Hashable, Any], state: GameState, shared_info: dict[str, Any]
    ) -> dict[Hashable, Array]:
        controls = {}
        for agent, given in actions.items():
            action = np.asarray(given, np.float32)
            if action.shape not in ((8,), (1, 8)) or not self._is_valid(action := action.reshape(8)):
                raise ValueError(f"The action of agent {agent!r} must be in {self.get_action_space(agent)}: {given!r}")
            controls[agent] = np.concatenate([self._axes(action[:_AXES]), action[_AXES:] > 0])[None]
        return controls

    def _is_valid(self, action: Array) -> bool:
        raise NotImplementedError

    def _axes(self, values: Array) -> Array:
        raise NotImplementedError


class MultiDiscreteAction(_EightControls):
    """Five axes of `bins` even steps from -1 to 1, and three buttons."""

    def __init__(self, bins: int = 3) -> None:
        if not isinstance(bins, int | np.integer) or bins < 2:
            raise ValueError(f"bins must be a whole number, 2 or more, not {bins!r}")
        self.bins = int(bins)

    def get_action_space(self, agent: Hashable) -> tuple[str, list[int]]:
        return "multi_discrete", [self.bins] * _AXES + [2] * _BUTTONS

    def action_masks(self, state: GameState, shared_info: dict[str, Any]) -> dict[Hashable, Array]:
        """For `RLGymVecEnv(action_masks=)`: rules out a jump or a boost that would do nothing."""
        axes = [True] * _AXES * self.bins
        return {
            agent: np.array([*axes, True, _may_jump(car), True, car.boost_amount > 0, True, True])
            for agent, car in state.cars.items()
        }

    def _is_valid(self, action: Array) -> bool:
        return bool(((action >= 0) & (action < self.get_action_space(None)[1]) & (action == action.round())).all())

    def _axes(self, values: Array) -> Array:
        return 2 * values / np.float32(self.bins - 1) - 1


class ContinuousAction(_EightControls):
    """Eight numbers from -1 to 1. The axes are multiplied by `gain` and clipped, so that full lock is in easy reach."""

    def __init__(self, gain: float = 1.0) -> None:
        if not 0 < gain < np.inf:
            raise ValueError(f"gain must be a number above 0, not {gain!r}")
        self.gain = gain

    def get_action_space(self, agent: Hashable) -> tuple[str, int]:
        return "real", _AXES + _BUTTONS

    def _is_valid(self, action: Array) -> bool:
        return bool(np.isfinite(action).all())

    def _axes(self, values: Array) -> Array:
        return np.clip(values * np.float32(self.gain), -1, 1)


class ReflectedAction(ActionParser):  # type: ignore[misc]
    """For a `symmetric` observation: swaps left and right in `parser`'s controls, for a car that sees a reflection."""

    def __init__(self, parser: ActionParser) -> None:
        self.parser = parser

    def get_action_space(self, agent: Hashable) -> Any:
        return self.parser.get_action_space(agent)

    def reset(self, agents: list[Hashable], initial_state: GameState, shared_info: dict[str, Any]) -> None:
        self.parser.reset(agents, initial_state, shared_info)

    def parse_actions(
        self, actions: dict[Hashable, Any], state: GameState, shared_info: dict[str, Any]
    ) -> dict[Hashable, Array]:
        return {
            agent: controls * reflection(state.cars[agent].physics.position[0], state.cars[agent].team_num)
            for agent, controls in self.parser.parse_actions(actions, state, shared_info).items()
        }


def reflection(x: Any, team_num: Any) -> Array:
    """What multiplies the controls of each car that is at `x`, if its observation is symmetric."""
    return np.where(np.asarray(x * (1 - 2 * team_num) < 0)[..., None], _SIDEWAYS, np.float32(1))


def lookup_masks(state: GameState, shared_info: dict[str, Any]) -> dict[Hashable, Array]:
    """For `RLGymVecEnv(action_masks=)` with `LookupTableAction`: the masks that a task has."""
    return {agent: _lookup_mask(car) for agent, car in state.cars.items()}


def _lookup_mask(car: Car) -> Array:
    if car.is_demoed:
        return np.asarray(~_PRESSED.any(axis=0))
    is_useless = (_BOOSTS & (car.boost_amount <= 0)) | (_JUMPS & (not _may_jump(car)))
    if car.on_ground:
        is_useless |= (_TILTS | _ROLLS) & ~_JUMPS
    return np.asarray(~is_useless)


def _may_jump(car: Car) -> bool:
    # Holding the button lengthens a jump, and a car on its roof jumps to right itself.
    return bool(car.on_ground or car.has_flip or car.is_jumping or car.physics.up[2] < 0)
