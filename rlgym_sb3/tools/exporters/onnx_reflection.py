"""The last step of a symmetric agent's ONNX graph, which gives its decisions their plain meaning.

A symmetric observation is the same on both halves of the pitch, so the graph has to be told where the car is.
"""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from rlgym.rocket_league.action_parsers import LookupTableAction, RepeatAction
from torch import Tensor

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.components.from_env import EnvComponents
from rlgym_sb3.agents.components.from_task import TaskComponents
from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.tasks.actions import Action, Continuous, Lookup, MultiDiscrete
from rlgym_sb3.twins.actions import (
    ContinuousAction,
    DelayedRepeatAction,
    MultiDiscreteAction,
    ReflectedAction,
    TableAction,
)

SIDE_INPUTS = ("car_x", "team_num")


def unreflected_side(n_rows: int) -> dict[str, Array]:
    """Inputs with which the graph's decisions are the policy's own."""
    return dict(zip(SIDE_INPUTS, (np.ones(n_rows, np.float32), np.zeros(n_rows, np.int64)), strict=True))


class Reflection:
    def __init__(self, parser: Action) -> None:
        space = parser.space()
        self._is_table = isinstance(space, spaces.Discrete)
        if isinstance(space, spaces.Discrete):
            self._choices = torch.as_tensor(parser.reflected(np.arange(space.n)))
            return
        # Each of the eight controls is kept, or counted from its other end.
        offsets, at_one = parser.reflected(np.array([[0] * 8, [1] * 8], space.dtype))
        self._offsets, self._signs = torch.as_tensor(offsets), torch.as_tensor(at_one - offsets)
        if isinstance(space, spaces.MultiDiscrete):
            by_control = np.split(np.arange(space.nvec.sum()), space.nvec.cumsum()[:-1])
            in_order = [choices[::sign] for choices, sign in zip(by_control, at_one - offsets, strict=True)]
            self._choices = torch.as_tensor(np.concatenate(in_order))

    @classmethod
    def of(cls, agent: Agent) -> "Reflection | None":
        components = agent.training_spec.game and agent.training_spec.game.components
        if isinstance(components, TaskComponents):
            return cls(components.action) if components.is_symmetric else None
        if not isinstance(components, EnvComponents):
            return None
        # A factory that calls a task's `to_rlgym`, or that puts the same parsers together itself.
        parser: Any = components.objects.get("action_parser")
        is_reflected = False
        while type(parser) in (RepeatAction, DelayedRepeatAction, ReflectedAction):
            is_reflected, parser = is_reflected or type(parser) is ReflectedAction, parser.parser
        if is_reflected and type(parser) in (LookupTableAction, TableAction):
            return cls(Lookup(table=parser._lookup_table))
        if is_reflected and type(parser) is MultiDiscreteAction:
            return cls(MultiDiscrete(bins=parser.bins))
        return cls(Continuous()) if is_reflected and type(parser) is ContinuousAction else None

    def undone(self, results: dict[str, Tensor], car_x: Tensor, team_num: Tensor) -> dict[str, Tensor]:
        """`action` and any `probabilities`, with left and right swapped back for each car that saw a reflection."""
        is_reflected, action = torch.where(team_num == 0, car_x, -car_x) < 0, results["action"]
        swapped = {"action": self._choices[action] if self._is_table else self._offsets + self._signs * action}
        if "probabilities" in results:
            swapped["probabilities"] = results["probabilities"].index_select(1, self._choices)
        return {
            name: torch.where(is_reflected if result.dim() == 1 else is_reflected[:, None], swapped[name], result)
            for name, result in results.items()
        }
