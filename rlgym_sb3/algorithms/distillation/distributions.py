"""Action distributions as plain tensors with a row for each decision, so that they can be stored and compared."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from rlgym_sb3.backends.buffers import Array

# Finite, so that a mask which allows only such choices leaves them equally likely.
_IMPOSSIBLE = -1e8
_AGREEING_SHARE_OF_RANGE = 0.05


class ActionDistribution(ABC):
    @abstractmethod
    def read(self, distribution: Any) -> Tensor:
        """From one of SB3's distributions."""

    @abstractmethod
    def certain(self, actions: Array) -> Tensor:
        """The distribution that gives only these actions."""

    @abstractmethod
    def loss(self, teacher: Tensor, student: Tensor) -> Tensor:
        """The mean over the rows."""

    @abstractmethod
    def agreement(self, teacher: Tensor, student: Tensor) -> float:
        """The share of the actions' parts in which the likeliest of both are the same."""

    @abstractmethod
    def sample(self, rows: Tensor, rng: np.random.Generator) -> Array:
        """Actions that the env takes."""

    def masked(self, rows: Tensor, masks: Tensor) -> Tensor:
        raise NotImplementedError("Only discrete actions have masks.")


def choices_in(space: spaces.Space[Any]) -> ActionDistribution:
    return _Gaussian(space) if isinstance(space, spaces.Box) else _Categorical(space)


class _Categorical(ActionDistribution):
    """The log-probabilities of each part of the action, end to end, as in a mask."""

    def __init__(self, space: Any) -> None:
        self._shape = space.shape
        if isinstance(space, spaces.MultiBinary):
            self._sizes = [2] * spaces.flatdim(space)
        else:
            self._sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()

    def read(self, distribution: Any) -> Tensor:
        parts = getattr(distribution, "distributions", None) or distribution.distribution
        if isinstance(parts, torch.distributions.Bernoulli):
            return torch.nn.functional.logsigmoid(torch.stack([-parts.logits, parts.logits], dim=2)).flatten(1)
        return torch.cat([part.logits for part in (parts if isinstance(parts, list) else [parts])], dim=1)

    def certain(self, actions: Array) -> Tensor:
        columns = actions.reshape(len(actions), -1).astype(np.int64) + np.cumsum([0, *self._sizes[:-1]])
        return torch.full((len(actions), sum(self._sizes)), _IMPOSSIBLE).scatter(1, torch.as_tensor(columns), 0.0)

    def loss(self, teacher: Tensor, student: Tensor) -> Tensor:
        return (teacher.exp() * (teacher - student)).sum(dim=1).mean()

    def agreement(self, teacher: Tensor, student: Tensor) -> float:
        return float((self._likeliest(teacher) == self._likeliest(student)).float().mean())

    def sample(self, rows: Tensor, rng: np.random.Generator) -> Array:
        noisy = rows + torch.as_tensor(rng.gumbel(size=rows.shape))
        return self._likeliest(noisy).numpy().reshape(-1, *self._shape)

    def masked(self, rows: Tensor, masks: Tensor) -> Tensor:
        allowed = rows.masked_fill(~masks, 2 * _IMPOSSIBLE)
        return torch.cat([part.log_softmax(dim=1) for part in self._parts(allowed)], dim=1)

    def _likeliest(self, rows: Tensor) -> Tensor:
        return torch.stack([part.argmax(dim=1) for part in self._parts(rows)], dim=1)

    def _parts(self, rows: Tensor) -> tuple[Tensor, ...]:
        return torch.split(rows, self._sizes, dim=1)


class _Gaussian(ActionDistribution):
    """The means and then the standard deviations, which are 0 for a certain action."""

    def __init__(self, space: spaces.Box) -> None:
        self._space = space

    def read(self, distribution: Any) -> Tensor:
        return torch.cat([distribution.distribution.mean, distribution.distribution.stddev], dim=1)

    def certain(self, actions: Array) -> Tensor:
        means = torch.as_tensor(actions, dtype=torch.float32).reshape(len(actions), -1)
        return torch.cat([means, torch.zeros_like(means)], dim=1)

    def loss(self, teacher: Tensor, student: Tensor) -> Tensor:
        (target, target_spread), (mean, spread) = teacher.chunk(2, dim=1), student.chunk(2, dim=1)
        if not target_spread.any():  # The student keeps its own spread, or it could never explore.
            return (mean - target).square().sum(dim=1).mean()
        ratio = target_spread / spread
        return ((ratio.square() + ((mean - target) / spread).square() - 1) / 2 - ratio.log()).sum(dim=1).mean()

    def agreement(self, teacher: Tensor, student: Tensor) -> float:
        target, mean = (self._actions(own.chunk(2, dim=1)[0].cpu().numpy()) for own in (teacher, student))
        return float(np.mean(abs(target - mean) <= _AGREEING_SHARE_OF_RANGE * (self._space.high - self._space.low)))

    def sample(self, rows: Tensor, rng: np.random.Generator) -> Array:
        return self._actions(rng.normal(*np.split(rows.numpy(), 2, axis=1)))

    def _actions(self, values: Array) -> Array:
        space = self._space
        actions: Array = values.reshape(-1, *space.shape).clip(space.low, space.high).astype(space.dtype)
        return actions
