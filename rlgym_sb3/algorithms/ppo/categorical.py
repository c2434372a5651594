"""Discrete actions straight from logits, without the checks and copies of `torch.distributions`."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from rlgym_sb3 import _core

# MaskablePPO's value. With an infinite one, the entropy would multiply it by zero.
_MASKED_LOGIT = -1e8


class Categoricals:
    """One independent categorical distribution for each of `sizes`, whose logits stand side by side."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self._sizes = list(sizes)

    def uniform_noise(self, rows: int) -> Tensor:
        """The random numbers for `sample` on a CPU. They are drawn apart, so that any thread may use them."""
        return torch.rand(rows, len(self._sizes), dtype=torch.float32)

    def empty_noise(self, rows: int, device: torch.device) -> Tensor:
        """Room for the random numbers for `sample` on a GPU, which are exponentially distributed."""
        return torch.empty(rows, sum(self._sizes), device=device)

    def sample(self, logits: Tensor, masks: Tensor | None, noise: Tensor) -> tuple[Tensor, Tensor]:
        """(rows, distributions) actions, and each row's log-probability."""
        if len(self._sizes) == 1:
            return _sample(self._split(logits, masks)[0], noise[:, 0] if logits.is_cpu else noise)
        noises = noise.t() if logits.is_cpu else self._split(noise, None)
        actions, log_probs = zip(*map(_sample, self._split(logits, masks), noises), strict=True)
        return torch.cat(actions, dim=1), _total(log_probs)

    def log_prob_and_entropy(self, logits: Tensor, masks: Tensor | None, actions: Tensor) -> tuple[Tensor, Tensor]:
        columns = actions.long().reshape(len(logits), -1).split(1, dim=1)  # type: ignore[no-untyped-call]
        log_probs, entropies = zip(*map(_LogProbAndEntropy.apply, self._split(logits, masks), columns), strict=True)
        return _total(log_probs), _total(entropies)

    def _split(self, logits: Tensor, masks: Tensor | None) -> Sequence[Tensor]:
        if masks is not None:
            logits = logits.masked_fill(masks.logical_not().reshape(logits.shape), _MASKED_LOGIT)
        return torch.split(logits, self._sizes, dim=1) if len(self._sizes) > 1 else [logits]


def _total(parts: Sequence[Tensor]) -> Tensor:
    return sum(parts[1:], parts[0])


def _sample(logits: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    probabilities = logits.softmax(dim=1)
    if logits.is_cpu:  # One random number a row, where torch.multinomial takes one a logit.
        choices, log_probs = _core.pick_choices(probabilities.float().numpy(), noise.numpy())
        return torch.from_numpy(choices[:, None]), torch.from_numpy(log_probs)
    # A GPU's parallel sum could give a masked action a sliver of the range.
    actions = (probabilities / noise.clamp(min=torch.finfo(noise.dtype).tiny)).argmax(dim=1, keepdim=True)
    return actions, probabilities.gather(1, actions).log_().squeeze(1)


class _LogProbAndEntropy(torch.autograd.Function):
    """The gradient is in closed form, which takes three passes over the logits."""

    @staticmethod
    def forward(context: Any, logits: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        log_probs = logits.log_softmax(dim=1)
        probabilities = logits.softmax(dim=1)
        entropy = (probabilities * log_probs).sum(dim=1).neg_()
        context.save_for_backward(log_probs, probabilities, entropy, actions)
        return log_probs.gather(1, actions).squeeze(1), entropy

    @staticmethod
    def backward(context: Any, log_prob_gradient: Tensor, entropy_gradient: Tensor) -> tuple[Tensor, None]:
        log_probs, probabilities, entropy, actions = context.saved_tensors
        offset = -(log_prob_gradient + entropy_gradient * entropy)
        gradient = torch.addcmul(offset[:, None], log_probs, entropy_gradient[:, None], value=-1).mul_(probabilities)
        return gradient.scatter_add_(1, actions, log_prob_gradient[:, None]), None
