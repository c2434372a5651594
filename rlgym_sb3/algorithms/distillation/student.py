"""One way to ask any on-policy network for its choices and values."""

from typing import Any, NamedTuple

import torch
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from sb3_contrib.common.recurrent.type_aliases import RNNStates
from torch import Tensor

from rlgym_sb3.algorithms.distillation.distributions import ActionDistribution

Inputs = Tensor | dict[str, Tensor]


class StudentOutput(NamedTuple):
    choices: Tensor
    values: Tensor
    memory: Tensor


class Student:
    """Its memory has a row for each of the env's, which is empty unless it is recurrent."""

    def __init__(self, policy: Any, choices: ActionDistribution) -> None:
        self.policy = policy
        self.choices = choices
        self.device: torch.device = policy.device
        self.is_masked = isinstance(policy, MaskableActorCriticPolicy)
        self.is_recurrent = isinstance(policy, RecurrentActorCriticPolicy)

    def blank_memory(self, n_rows: int) -> Tensor:
        layers, _, size = self.policy.lstm_hidden_state_shape if self.is_recurrent else (0, 0, 0)
        # The actor and the critic each have a hidden state and a cell state.
        return torch.zeros((n_rows, 4, layers, size), device=self.device)

    def answer(self, inputs: Inputs, masks: Tensor | None, is_new: Tensor, memory: Tensor) -> StudentOutput:
        """The first three arguments hold some steps of the first row of `memory`, then as many of the next."""
        if self.is_recurrent:
            states = memory.permute(1, 2, 0, 3).contiguous()
            before = RNNStates((states[0], states[1]), (states[2], states[3]))
            _, values, _, after = self.policy(inputs, before, is_new.float(), deterministic=True)
            distribution, memory = self.policy.action_dist, torch.stack([*after.pi, *after.vf]).permute(2, 0, 1, 3)
        else:
            distribution, values = self.policy.get_distribution(inputs), self.policy.predict_values(inputs)
        choices = self.choices.read(distribution)
        return StudentOutput(
            choices if masks is None else self.choices.masked(choices, masks), values.flatten(), memory
        )
