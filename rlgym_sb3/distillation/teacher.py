"""What the teacher would do in each row."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import torch

from rlgym_sb3.agents.frozen_policy import FrozenPolicy
from rlgym_sb3.batch.buffers import Array
from rlgym_sb3.distillation.choices import Choices
from rlgym_sb3.distillation.sight import Seen


class Teacher:
    """One that was trained on samples teaches its whole distribution, and any other its best action."""

    def __init__(self, policy: FrozenPolicy, choices: Choices, n_rows: int, rng: np.random.Generator) -> None:
        self._is_soft = policy.design.is_trained_on_samples
        self._policy = dataclasses.replace(policy, samples=False).in_play(n_rows, rng)
        self._choices = choices

    def advise(self, seen: Sequence[Seen], is_new: Array) -> torch.Tensor:
        """Call it once for each step, as the teacher remembers what it has seen."""
        self._policy.forget(np.flatnonzero(is_new))
        advice = torch.cat([self._advice_on(own) for own in seen])
        return advice[torch.as_tensor(np.concatenate([own.rows for own in seen]).argsort())]

    def _advice_on(self, seen: Seen) -> torch.Tensor:
        if self._is_soft:
            return self._choices.read(self._policy.distribution(*seen))
        return self._choices.certain(self._policy.act(*seen))
