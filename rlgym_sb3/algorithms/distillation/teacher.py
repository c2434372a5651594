"""What the teacher would do in each row."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import torch

from rlgym_sb3.agents.policy.distributions import distribution_over
from rlgym_sb3.agents.policy.frozen_policy import FrozenPolicy
from rlgym_sb3.algorithms.distillation.teacher_observation import TeacherInput
from rlgym_sb3.backends.buffers import Array


class Teacher:
    """One that was trained on samples teaches its whole distribution, and any other its best action."""

    def __init__(self, policy: FrozenPolicy, n_rows: int, rng: np.random.Generator) -> None:
        self._is_soft = policy.design.is_trained_on_samples
        self._policy = dataclasses.replace(policy, samples=False).in_play(n_rows, rng)
        self._distribution = distribution_over(policy.design.action_space)

    def advise(self, inputs: Sequence[TeacherInput], is_new: Array) -> torch.Tensor:
        """The parameters of its distribution. Call it once for each step, as the teacher remembers what it has seen."""
        self._policy.forget(np.flatnonzero(is_new))
        advice = torch.cat([self._advice_on(group) for group in inputs])
        return advice[torch.as_tensor(np.concatenate([group.rows for group in inputs]).argsort())]

    def _advice_on(self, group: TeacherInput) -> torch.Tensor:
        output = self._policy.step(*group)
        if self._is_soft and output.parameters is not None:
            return output.parameters
        return self._distribution.certain(output.action.numpy())
