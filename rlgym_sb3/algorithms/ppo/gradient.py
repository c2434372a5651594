"""One batch's gradient, summed over its pieces and over the ranks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from rlgym_sb3.algorithms.ppo.forward import PolicyForward
from rlgym_sb3.algorithms.ppo.loss import PPOLoss
from rlgym_sb3.algorithms.ppo.minibatches import Minibatch
from rlgym_sb3.algorithms.ppo.process_group import ProcessGroup
from rlgym_sb3.algorithms.ppo.thread_pool import thread_pool

LossOf = Callable[[Tensor], tuple[Tensor, Tensor]]
"""From a piece's rows to its share of the loss, and its sums of `FIGURES`."""

# SB3's.
_LEAST_SPREAD = 1e-8


@dataclass(frozen=True)
class Gradient:
    passes: PolicyForward
    objective: PPOLoss
    parameters: list[Tensor]
    normalize_advantage: bool
    most_at_once: int | None
    process_group: ProcessGroup | None

    def accumulate(self, batch: Minibatch) -> Tensor:
        """Into each parameter's `grad`. Returns the batch's mean of each of `FIGURES`."""
        count = len(batch.rows) * (self.process_group.size if self.process_group else 1)
        mean, spread = self._moments(batch, count) if self.normalize_advantage and count > 1 else (0.0, 1.0)

        def loss_of(rows: Tensor) -> tuple[Tensor, Tensor]:
            samples = batch.pool.at(rows)
            ratings = self.passes.rate(samples.observations, samples.actions, samples.action_masks)
            loss, figures = self.objective.sums(samples, (samples.advantages - mean) / spread, *ratings)
            return loss / count, figures

        n_pieces, is_for_thread_pool = self.passes.divide(len(batch.rows), self.most_at_once)
        sums = list(
            (self._by_thread_pool if is_for_thread_pool else _in_turn)(loss_of, batch.rows.tensor_split(n_pieces))
        )
        means = torch.stack(sums).sum(dim=0) / count
        if self.process_group:
            _add_up(self.process_group, means, [own for own in self.parameters if own.requires_grad])
        return means

    def _by_thread_pool(self, loss_of: LossOf, pieces: Sequence[Tensor]) -> Iterator[Tensor]:
        """The pieces' gradients are added in their order, so the threads' timing cannot change the sum."""
        learning = [own for own in self.parameters if own.requires_grad]

        def gradients_of(rows: Tensor) -> tuple[Sequence[Tensor | None], Tensor]:
            loss, figures = loss_of(rows)
            return torch.autograd.grad(loss, learning, allow_unused=True), figures

        for gradients, figures in thread_pool().map(gradients_of, pieces):
            for parameter, gradient in zip(learning, gradients, strict=True):
                if gradient is not None:
                    _add_to(parameter, gradient)
            yield figures

    def _moments(self, batch: Minibatch, count: int) -> tuple[Tensor, Tensor]:
        """Of the whole batch's advantages, whichever piece or rank they are in."""
        advantages = batch.pool.advantages[batch.rows]
        if not self.process_group:
            return advantages.mean(), advantages.std() + _LEAST_SPREAD
        exact = advantages.double()
        sums = torch.stack([exact.sum(), exact.square().sum()])
        self.process_group.add_up(sums)
        mean = sums[0] / count
        variance = ((sums[1] - sums[0] * mean) / (count - 1)).clamp(min=0)
        return mean.float(), variance.sqrt().float() + _LEAST_SPREAD


def _in_turn(loss_of: LossOf, pieces: Sequence[Tensor]) -> Iterator[Tensor]:
    for loss, figures in map(loss_of, pieces):
        torch.autograd.backward(loss)
        yield figures


def _add_to(parameter: Tensor, gradient: Tensor) -> None:
    """In NumPy, as torch would wake its own threads while the crew has the cores."""
    if parameter.grad is None:
        parameter.grad = torch.empty_like(parameter)  # Fused Adam assumes that the two have the same layout.
        parameter.grad.numpy()[...] = gradient.numpy()
    else:
        total = parameter.grad.numpy()
        total += gradient.numpy()


def _add_up(process_group: ProcessGroup, means: Tensor, learning: list[Tensor]) -> None:
    """In one exchange, which is alike in every rank even if a network that branches has reached other parameters."""
    is_reached = means.new_tensor([own.grad is not None for own in learning])
    parts = [means, is_reached, *(torch.zeros_like(own) if own.grad is None else own.grad for own in learning)]
    flat = torch.cat([own.flatten() for own in parts])
    process_group.add_up(flat)
    for own, total in zip(parts, torch.split(flat, [own.numel() for own in parts]), strict=True):
        own.copy_(total.view(own.shape))
    for index, (parameter, gradient) in enumerate(zip(learning, parts[2:], strict=True)):
        if parameter.grad is None and is_reached[index]:
            parameter.grad = gradient
