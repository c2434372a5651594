"""A rollout that the student learns from."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlgym_sb3.algorithms.distillation.student import Inputs


class RolloutSteps(NamedTuple):
    inputs: Inputs
    masks: Tensor | None
    is_new: Tensor
    advice: Tensor
    """The teacher's choices, among those that the student's masks allow."""


class Rollout(NamedTuple):
    """All but `memory` have the first row's steps, then the next row's, and so on."""

    steps: RolloutSteps
    returns: Tensor
    choices: Tensor
    """With `values`, the student's as it played: before it had learned from these steps."""
    values: Tensor
    memory: Tensor
    """The student's at the first step."""

    def batches(
        self, size: int, whole_rows: bool, rng: np.random.Generator
    ) -> Iterator[tuple[RolloutSteps, Tensor, Tensor]]:
        """Each step once, with its return. Batches of whole rows come with those rows' memory."""
        length = len(self.returns) // len(self.memory) if whole_rows else 1
        runs = torch.arange(len(self.returns), device=self.returns.device).reshape(-1, length)
        order = torch.as_tensor(rng.permutation(len(runs)), device=runs.device)
        for chosen in order.tensor_split(min(len(runs), max(1, len(self.returns) // size))):
            indices = runs[chosen].flatten()
            steps = RolloutSteps(*(_take(part, indices) for part in self.steps))
            yield steps, self.returns[indices], self.memory[chosen] if whole_rows else self.memory


def by_row(by_step: Sequence[Any]) -> Any:
    """Joins the tensors, dicts of tensors or Nones of successive steps in a lesson's order."""
    if isinstance(by_step[0], dict):
        return {key: by_row([own[key] for own in by_step]) for key in by_step[0]}
    return None if by_step[0] is None else torch.stack(list(by_step), dim=1).flatten(0, 1)


def _take(part: Any, indices: Tensor) -> Any:
    if isinstance(part, dict):
        return {key: own[indices] for key, own in part.items()}
    return None if part is None else part[indices]
