"""How a policy's action becomes controls."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
from gymnasium import spaces
from pydantic import Field
from rlgym.api import ActionParser
from rlgym.rocket_league.action_parsers import LookupTableAction, RepeatAction

from rlgym_sb3.common.validation import Whole
from rlgym_sb3.game.records import Array
from rlgym_sb3.tasks.observations import Observation
from rlgym_sb3.tasks.part import Part, Positive
from rlgym_sb3.twins.actions import ContinuousAction, MultiDiscreteAction, ReflectedAction, reflection

_SIDEWAYS = reflection(x=-1, team_num=0)


class Action(Part):
    kind: ClassVar[str] = "action"

    def space(self) -> spaces.Space[Any]:
        raise NotImplementedError

    def to_rlgym(self) -> ActionParser:
        """An RLGym action parser that gives one tick of the same controls."""
        raise NotImplementedError

    def reflected(self, actions: Array) -> Array:
        """The actions that give the same controls with left and right swapped."""
        raise NotImplementedError

    def whole_parser(self, observation: Sequence[Observation], tick_skip: int) -> RepeatAction:
        """The RLGym action parser of a task that has this observation."""
        is_reflected = any(part.reflects_actions for part in observation)
        return RepeatAction(ReflectedAction(self.to_rlgym()) if is_reflected else self.to_rlgym(), tick_skip)


class Lookup(Action):
    """One of the 90 actions of RLGym's `LookupTableAction`. It has masks."""

    def space(self) -> spaces.Space[Any]:
        return spaces.Discrete(len(LookupTableAction.make_lookup_table()))

    def to_rlgym(self) -> LookupTableAction:
        return LookupTableAction()

    def reflected(self, actions: Array) -> Array:
        table = LookupTableAction.make_lookup_table()
        return np.asarray((table[actions, None] * _SIDEWAYS == table).all(axis=-1).argmax(axis=-1))


class MultiDiscrete(Action):
    """Throttle, steer, pitch, yaw and roll in even steps, and jump, boost and handbrake as buttons. It has masks."""

    shorthand: ClassVar[str | None] = "bins"

    bins: Annotated[Whole, Field(ge=2, le=255)] = 3
    """The steps of each axis, from -1 to 1."""

    def space(self) -> spaces.Space[Any]:
        return spaces.MultiDiscrete(self.to_rlgym().get_action_space(None)[1])

    def to_rlgym(self) -> MultiDiscreteAction:
        return MultiDiscreteAction(self.bins)

    def reflected(self, actions: Array) -> Array:
        return np.where(_SIDEWAYS < 0, self.bins - 1 - actions, actions)


class Continuous(Action):
    """The same eight controls as numbers from -1 to 1. A button is pressed above 0."""

    shorthand: ClassVar[str | None] = "gain"

    gain: Positive = 1.0
    """Multiplies the five axes before they are clipped."""

    def space(self) -> spaces.Space[Any]:
        return spaces.Box(-1, 1, (8,), np.float32)

    def to_rlgym(self) -> ContinuousAction:
        return ContinuousAction(self.gain)

    def reflected(self, actions: Array) -> Array:
        return np.asarray(actions * _SIDEWAYS)
