"""A rollout that the student learns from."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlgym_sb3.agents.policy.module import TensorObservations
from rlgym_sb3.agents.policy.preprocessing import Memory


class RolloutSteps(NamedTuple):
    inputs: TensorObservations
    masks: Tensor | None
    is_new: Tensor
    advice: Tensor
    """The parameters of the teacher's distribution, over the choices that the student's masks allow."""


class Rollout(NamedTuple):
    """Its tensors have the first row's steps, then the next row's, and so on."""

    steps: RolloutSteps
    returns: Tensor
    parameters: Tensor
    """With `values`, the student's as it played: before it had learned from these steps."""
    values: Tensor
    memory: Memory
    """The student's at the first step."""
    length: int
    """The steps of each row."""

    def batches(
        self, size: int, whole_rows: bool, rng: np.random.Generator
    ) -> Iterator[tuple[RolloutSteps, Tensor, Memory]]:
        """Each step once, with its return. Batches of whole rows come with those rows' memory."""
        length = self.length if whole_rows else 1
        runs = torch.arange(len(self.returns), device=self.returns.device).reshape(-1, length)
        order = torch.as_tensor(rng.permutation(len(runs)), device=runs.device)
        for chosen in order.tensor_split(min(len(runs), max(1, len(self.returns) // size))):
            indices = runs[chosen].flatten()
            steps = RolloutSteps(*(take_rows(part, indices) for part in self.steps))
            yield steps, self.returns[indices], take_rows(self.memory, chosen)


def by_row(by_step: Sequence[Any]) -> Any:
    """Joins the tensors, dicts of tensors or Nones of successive steps in a rollout's order."""
    if isinstance(by_step[0], dict):
        return {key: by_row([step[key] for step in by_step]) for key in by_step[0]}
    return None if by_step[0] is None else torch.stack(list(by_step), dim=1).flatten(0, 1)


def take_rows(part: Any, indices: Tensor) -> Any:
    if isinstance(part, dict):
        return {key: tensor[indices] for key, tensor in part.items()}
    return None if part is None else part[indices]
