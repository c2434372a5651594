"""What the teacher would do in each row."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import torch

from rlgym_sb3.agents.policy.frozen_policy import FrozenPolicy
from rlgym_sb3.algorithms.distillation.distributions import ActionDistribution
from rlgym_sb3.algorithms.distillation.teacher_observation import TeacherInput
from rlgym_sb3.backends.buffers import Array


class Teacher:
    """One that was trained on samples teaches its whole distribution, and any other its best action."""

    def __init__(
        self, policy: FrozenPolicy, choices: ActionDistribution, n_rows: int, rng: np.random.Generator
    ) -> None:
        self._is_soft = policy.design.is_trained_on_samples
        self._policy = dataclasses.replace(policy, samples=False).in_play(n_rows, rng)
        self._choices = choices

    def advise(self, seen: Sequence[TeacherInput], is_new: Array) -> torch.Tensor:
        """Call it once for each step, as the teacher remembers what it has seen."""
        self._policy.forget(np.flatnonzero(is_new))
        advice = torch.cat([self._advice_on(own) for own in seen])
        return advice[torch.as_tensor(np.concatenate([own.rows for own in seen]).argsort())]

    def _advice_on(self, seen: TeacherInput) -> torch.Tensor:
        if self._is_soft:
            return self._choices.read(self._policy.distribution(*seen))
        return self._choices.certain(self._policy.act(*seen))
