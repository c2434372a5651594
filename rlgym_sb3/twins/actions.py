"""The action parsers that RLGym lacks, and action masks. This file needs only NumPy and RLGym.

Each parser gives one tick of controls: wrap it in `DelayedRepeatAction`, or in RLGym's `RepeatAction`.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rlgym.api import ActionParser
from rlgym.rocket_league.action_parsers import LookupTableAction, RepeatAction
from rlgym.rocket_league.api import Car, GameState

Array = NDArray[Any]

CONTROLS = "rlgym_sb3.controls"
"""In `shared_info`, a dict of 8 controls by agent. It lacks an agent that has chosen none since the state was set."""

_AXES = 5
_SIDEWAYS = np.array([1, -1, 1, -1, -1, 1, 1, 1], np.float32)
_BUTTONS = 3
_RLGYM_PRESSED = LookupTableAction.make_lookup_table().T != 0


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


class TableAction(LookupTableAction):  # type: ignore[misc]
    """RLGym's `LookupTableAction` with a table of your own, of shape (actions, 8)."""

    def __init__(self, table: Any) -> None:
        self._lookup_table = np.array(table, np.float32)
        if self._lookup_table.ndim != 2 or self._lookup_table.shape[1] != _AXES + _BUTTONS:
            raise ValueError(f"table must have shape (actions, 8), not {self._lookup_table.shape}")

    def action_masks(self, state: GameState, shared_info: dict[str, Any]) -> dict[Hashable, Array]:
        """For `RLGymVecEnv(action_masks=)`: the masks that a task with this table has."""
        pressed = self._lookup_table.T != 0
        return {agent: _lookup_mask(car, pressed) for agent, car in state.cars.items()}


class DelayedRepeatAction(RepeatAction):  # type: ignore[misc]
    """RLGym's `RepeatAction`, which also notes each car's controls for the twins that observe them.

    :param delay_ticks: The ticks of each step that still have the previous controls. An engine with `rlbot_delay`
        adds one more, so a task's `action_delay` of 7 is 6 here.
    """

    def __init__(self, parser: ActionParser, repeats: int = 8, delay_ticks: int = 0) -> None:
        if not isinstance(delay_ticks, int | np.integer) or not 0 <= delay_ticks <= repeats:
            raise ValueError(f"delay_ticks must be a whole number from 0 to {repeats}, not {delay_ticks!r}")
        super().__init__(parser, repeats)
        self.delay_ticks = int(delay_ticks)
        self._chosen: dict[Hashable, Array] = {}

    def reset(self, agents: list[Hashable], initial_state: GameState, shared_info: dict[str, Any]) -> None:
        super().reset(agents, initial_state, shared_info)
        shared_info[CONTROLS] = self._chosen = {}

    def parse_actions(
        self, actions: dict[Hashable, Any], state: GameState, shared_info: dict[str, Any]
    ) -> dict[Hashable, Array]:
        plans: dict[Hashable, Array] = super().parse_actions(actions, state, shared_info)
        for agent, plan in plans.items():
            chosen = plan[0].astype(np.float32)
            if self.delay_ticks:
                plans[agent] = plan.astype(np.float32)
                plans[agent][: self.delay_ticks] = self._chosen.get(agent, 0)
            self._chosen[agent] = chosen
        shared_info[CONTROLS] = self._chosen
        return plans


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
    return {agent: _lookup_mask(car, _RLGYM_PRESSED) for agent, car in state.cars.items()}


def _lookup_mask(car: Car, pressed: Array) -> Array:
    """:param pressed: (8, actions) whether each control of each action is anything but 0."""
    _, _, tilts, _, rolls, jumps, boosts, _ = pressed
    if car.is_demoed:
        is_useless = pressed.any(axis=0)
    else:
        is_useless = (boosts & (car.boost_amount <= 0)) | (jumps & (not _may_jump(car)))
        if car.on_ground:
            is_useless |= (tilts | rolls) & ~jumps
    return np.asarray(~is_useless | is_useless.all())


def _may_jump(car: Car) -> bool:
    # Holding the button lengthens a jump, and a car on its roof jumps to right itself.
    return bool(car.on_ground or car.has_flip or car.is_jumping or car.physics.up[2] < 0)
