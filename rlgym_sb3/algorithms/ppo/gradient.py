"""PPO's loss, and its gradient for one minibatch, summed over the minibatch's chunks and over the ranks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from rlgym_sb3.agents.policy.transfer import to_device
from rlgym_sb3.algorithms.ppo.forward import Evaluation, PolicyForward
from rlgym_sb3.algorithms.ppo.minibatches import Minibatch, Samples
from rlgym_sb3.algorithms.ppo.thread_pool import thread_pool

METRICS = ("loss", "policy_gradient_loss", "value_loss", "entropy_loss", "approx_kl", "clip_fraction", "teacher_loss")
"""By their names in the log. A batch without a teacher's advice lacks the last."""

LossOf = Callable[[Tensor], tuple[Tensor, Tensor]]
"""From a chunk's rows to its share of the loss, and its sums of `METRICS`."""

# SB3's.
_STD_EPSILON = 1e-8


class ProcessGroup(Protocol):
    """The processes that train one policy together. Each has as many rows, and makes as many updates, as the others."""

    size: int

    def add_up(self, tensor: torch.Tensor) -> None:
        """Replace `tensor` with its sum over all of them, the same to the bit in each."""


class PPOLoss(NamedTuple):
    """As sums over samples, so that the chunks of a batch and the batches of other ranks simply add up."""

    clip_range: float
    clip_range_vf: float | None
    ent_coef: float
    vf_coef: float
    teacher_coef: float = 0.0

    def sums(self, samples: Samples, advantages: Tensor, evaluation: Evaluation) -> tuple[Tensor, Tensor]:
        """The loss, and `METRICS` without gradients."""
        values, log_probs, entropies, teacher_loss = evaluation
        log_ratios = log_probs - samples.old_log_prob
        ratios = log_ratios.exp()
        clipped = ratios.clamp(1 - self.clip_range, 1 + self.clip_range)
        policy_loss = -torch.min(advantages * ratios, advantages * clipped).sum()
        values = values.flatten()
        if self.clip_range_vf is not None:
            values = samples.old_values + (values - samples.old_values).clamp(-self.clip_range_vf, self.clip_range_vf)
        value_loss = torch.nn.functional.mse_loss(values, samples.returns, reduction="sum")
        entropy_loss = log_probs.sum() if entropies is None else -entropies.sum()
        loss = policy_loss + self.ent_coef * entropy_loss + self.vf_coef * value_loss
        if teacher_loss is not None:
            loss = loss + self.teacher_coef * teacher_loss
        with torch.no_grad():
            changes = ratios - 1
            divergence, n_clipped = (changes - log_ratios).sum(), (changes.abs() > self.clip_range).sum()
            metrics = [loss, policy_loss, value_loss, entropy_loss, divergence, n_clipped]
            return loss, torch.stack(metrics if teacher_loss is None else [*metrics, teacher_loss])


@dataclass(frozen=True)
class Gradient:
    forward: PolicyForward
    objective: PPOLoss
    parameters: list[Tensor]
    normalize_advantage: bool
    micro_batch_size: int | None
    process_group: ProcessGroup | None

    def accumulate(self, batch: Minibatch) -> Tensor:
        """Into each parameter's `grad`. Returns the batch's mean of each of `METRICS`."""
        count = len(batch.rows) * (self.process_group.size if self.process_group else 1)
        mean, std = self._moments(batch, count) if self.normalize_advantage and count > 1 else (0.0, 1.0)

        def loss_of(rows: Tensor) -> tuple[Tensor, Tensor]:
            samples = batch.samples.at(rows)
            loss, metrics = self.objective.sums(
                samples, (samples.advantages - mean) / std, self.forward.evaluate(samples)
            )
            return loss / count, metrics

        n_chunks, is_parallel = self.forward.chunking(len(batch.rows), self.micro_batch_size)
        backward = self._backward_in_thread_pool if is_parallel else _backward_in_turn
        sums = list(backward(loss_of, batch.rows.tensor_split(n_chunks)))
        means = torch.stack(sums).sum(dim=0) / count
        if self.process_group:
            _all_reduce_gradients(self.process_group, means, self._trainable())
        return means

    def _backward_in_thread_pool(self, loss_of: LossOf, chunks: Sequence[Tensor]) -> Iterator[Tensor]:
        """The chunks' gradients are added in their order, so the threads' timing cannot change the sum."""
        trainable = self._trainable()

        def gradients_of(rows: Tensor) -> tuple[Sequence[Tensor | None], Tensor]:
            loss, metrics = loss_of(rows)
            return torch.autograd.grad(loss, trainable, allow_unused=True), metrics

        for gradients, metrics in thread_pool().map(gradients_of, chunks):
            for parameter, gradient in zip(trainable, gradients, strict=True):
                if gradient is not None:
                    _add_to(parameter, gradient)
            yield metrics

    def _trainable(self) -> list[Tensor]:
        return [parameter for parameter in self.parameters if parameter.requires_grad]

    def _moments(self, batch: Minibatch, count: int) -> tuple[Tensor, Tensor]:
        """Of the whole batch's advantages, whichever chunk or rank they are in."""
        advantages = batch.samples.advantages[batch.rows]
        if not self.process_group:
            return advantages.mean(), advantages.std() + _STD_EPSILON
        exact = advantages.double()
        sums = torch.stack([exact.sum(), exact.square().sum()])
        self.process_group.add_up(sums)
        mean = sums[0] / count
        variance = ((sums[1] - sums[0] * mean) / (count - 1)).clamp(min=0)
        return mean.float(), variance.sqrt().float() + _STD_EPSILON


def _backward_in_turn(loss_of: LossOf, chunks: Sequence[Tensor]) -> Iterator[Tensor]:
    for loss, metrics in map(loss_of, chunks):
        torch.autograd.backward(loss)
        yield metrics


def _add_to(parameter: Tensor, gradient: Tensor) -> None:
    """In NumPy, as torch would wake its own threads while the thread pool has the cores."""
    if parameter.grad is None:
        parameter.grad = torch.empty_like(parameter)  # Fused Adam assumes that the two have the same layout.
        parameter.grad.numpy()[...] = gradient.numpy()
    else:
        total = parameter.grad.numpy()
        total += gradient.numpy()


def _all_reduce_gradients(process_group: ProcessGroup, means: Tensor, trainable: list[Tensor]) -> None:
    """In one exchange, which is alike in every rank even if a network that branches has reached other parameters."""
    is_reached = to_device(torch.tensor([float(parameter.grad is not None) for parameter in trainable]), means.device)
    gradients = [torch.zeros_like(parameter) if parameter.grad is None else parameter.grad for parameter in trainable]
    parts = [means, is_reached, *gradients]
    flat = torch.cat([part.flatten() for part in parts])
    process_group.add_up(flat)
    for part, total in zip(parts, torch.split(flat, [part.numel() for part in parts]), strict=True):
        part.copy_(total.view(part.shape))
    for index, (parameter, gradient) in enumerate(zip(trainable, gradients, strict=True)):
        if parameter.grad is None and is_reached[index]:
            parameter.grad = gradient
