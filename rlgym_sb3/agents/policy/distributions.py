"""Action distributions as plain tensors with a row for each decision, which can be stored, compared and traced."""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from rlgym_sb3.backends.buffers import Array

# Finite, so that a mask which allows only such choices leaves them equally likely.
_IMPOSSIBLE = -1e8
_LEAST_PROBABILITY = 1e-30
_AGREEING_SHARE_OF_RANGE = 0.05


class ActionDistribution(ABC):
    """A family of distributions. Each row of a tensor of `parameters` is one member of it."""

    noise_method: ClassVar[str]
    """The method of a NumPy generator that draws the noise which `sample` takes."""
    n_parts: int
    """How many numbers an action has."""

    def draw_noise(self, n_rows: int, rng: np.random.Generator) -> Array:
        noise: Array = getattr(rng, self.noise_method)((n_rows, self.n_parts))
        return noise

    @abstractmethod
    def parameters_of(self, distribution: Any) -> Tensor:
        """Read one of SB3's distributions."""

    @abstractmethod
    def certain(self, actions: Array) -> Tensor:
        """The parameters that give only these actions."""

    @abstractmethod
    def mode(self, parameters: Tensor) -> Tensor:
        """The likeliest actions, as (rows, parts)."""

    @abstractmethod
    def sample(self, parameters: Tensor, noise: Tensor) -> Tensor:
        """The actions that this noise picks, as (rows, parts)."""

    @abstractmethod
    def at_temperature(self, parameters: Tensor, temperature: float) -> Tensor:
        """The member whose log-probabilities are these over the temperature, but for a constant."""

    @abstractmethod
    def loss(self, teacher: Tensor, student: Tensor) -> Tensor:
        """How far the student's parameters are from the teacher's, as a mean over the rows."""

    @abstractmethod
    def agreement(self, teacher: Tensor, student: Tensor) -> float:
        """The share of the actions' parts in which the likeliest of both are the same."""

    def masked(self, parameters: Tensor, masks: Tensor, strength: int = 1) -> Tensor:
        """Rule out the choices that `masks` forbids. Of two masks that conflict, the stronger one is obeyed."""
        raise NotImplementedError("Only discrete actions have masks.")


def distribution_over(space: spaces.Space[Any]) -> ActionDistribution:
    return Gaussian(space) if isinstance(space, spaces.Box) else Categorical(space)


class Categorical(ActionDistribution):
    """Its parameters are the logits of each part of the action, end to end, as in a mask."""

    noise_method = "random"

    def __init__(self, space: Any) -> None:
        if isinstance(space, spaces.MultiBinary):
            self._sizes = [2] * spaces.flatdim(space)
        else:
            self._sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
        self.n_parts = len(self._sizes)

    def parameters_of(self, distribution: Any) -> Tensor:
        parts = getattr(distribution, "distributions", None) or distribution.distribution
        parts = parts if isinstance(parts, list) else [parts]
        logits = torch.cat([part.logits for part in parts], dim=1)
        if isinstance(parts[0], torch.distributions.Bernoulli):
            return torch.stack([torch.zeros_like(logits), logits], dim=2).flatten(1)
        return logits

    def certain(self, actions: Array) -> Tensor:
        columns = actions.reshape(len(actions), -1).astype(np.int64) + np.cumsum([0, *self._sizes[:-1]])
        return torch.full((len(actions), sum(self._sizes)), _IMPOSSIBLE).scatter(1, torch.as_tensor(columns), 0.0)

    def mode(self, parameters: Tensor) -> Tensor:
        return _joined([logits.max(1, keepdim=True).indices for logits in self._parts(parameters)])

    def sample(self, parameters: Tensor, noise: Tensor) -> Tensor:
        # Never 0, which would pick the first choice even if that is impossible.
        quantiles, choices = (1 - noise).float(), []
        for logits, quantile in zip(self._parts(parameters), self._parts(quantiles, 1), strict=True):
            cumulative = logits.softmax(1).cumsum(1)
            choices.append((cumulative < quantile * cumulative[:, -1:]).sum(1, keepdim=True))
        return _joined(choices)

    def choices(self, logits: Tensor, noise: Array | None) -> Array:
        """What `sample` or `mode` gives for an action of one part on the CPU, with NumPy's cheaper calls."""
        if noise is None:
            return np.asarray(logits.numpy().argmax(1))
        cumulative = logits.softmax(1).cumsum(1).numpy()
        return np.asarray((cumulative < (1 - noise).astype(np.float32) * cumulative[:, -1:]).sum(1))

    def at_temperature(self, parameters: Tensor, temperature: float) -> Tensor:
        return parameters / temperature

    @staticmethod
    def with_probabilities(probabilities: Tensor) -> Tensor:
        """The reverse of `probabilities`. The logits are finite even where there is no chance."""
        return probabilities.clamp(min=_LEAST_PROBABILITY).log()

    def probabilities(self, parameters: Tensor) -> Tensor:
        return _joined([logits.softmax(1) for logits in self._parts(parameters)])

    def loss(self, teacher: Tensor, student: Tensor) -> Tensor:
        target, found = (_joined([part.log_softmax(1) for part in self._parts(both)]) for both in (teacher, student))
        return (target.exp() * (target - found)).sum(dim=1).mean()

    def agreement(self, teacher: Tensor, student: Tensor) -> float:
        return float((self.mode(teacher) == self.mode(student)).float().mean())

    def masked(self, parameters: Tensor, masks: Tensor, strength: int = 1) -> Tensor:
        return torch.where(masks, parameters, strength * _IMPOSSIBLE)

    def _parts(self, rows: Tensor, size: int | None = None) -> tuple[Tensor, ...]:
        return (rows,) if self.n_parts == 1 else torch.split(rows, size or self._sizes, dim=1)


class Gaussian(ActionDistribution):
    """Its parameters are the means and then the standard deviations, which are 0 for a certain action.

    gSDE's exploration is such a distribution too, when its noise is drawn afresh for each decision.
    """

    noise_method = "standard_normal"

    def __init__(self, space: spaces.Box) -> None:
        self._low, self._high = space.low.ravel(), space.high.ravel()
        self.n_parts = len(self._low)

    def parameters_of(self, distribution: Any) -> Tensor:
        return torch.cat([distribution.distribution.mean, distribution.distribution.stddev], dim=1)

    def certain(self, actions: Array) -> Tensor:
        means = torch.as_tensor(actions, dtype=torch.float32).reshape(len(actions), -1)
        return torch.cat([means, torch.zeros_like(means)], dim=1)

    def mode(self, parameters: Tensor) -> Tensor:
        return parameters[:, : self.n_parts]

    def sample(self, parameters: Tensor, noise: Tensor) -> Tensor:
        return self.mode(parameters) + parameters[:, self.n_parts :] * noise.float()

    def at_temperature(self, parameters: Tensor, temperature: float) -> Tensor:
        return torch.cat([self.mode(parameters), parameters[:, self.n_parts :] * math.sqrt(temperature)], dim=1)

    def loss(self, teacher: Tensor, student: Tensor) -> Tensor:
        (target, target_spread), (mean, spread) = teacher.chunk(2, dim=1), student.chunk(2, dim=1)
        if not target_spread.any():  # The student keeps its own spread, or it could never explore.
            return (mean - target).square().sum(dim=1).mean()
        ratio = target_spread / spread
        return ((ratio.square() + ((mean - target) / spread).square() - 1) / 2 - ratio.log()).sum(dim=1).mean()

    def agreement(self, teacher: Tensor, student: Tensor) -> float:
        target, mean = (self.mode(both).cpu().numpy().clip(self._low, self._high) for both in (teacher, student))
        return float(np.mean(abs(target - mean) <= _AGREEING_SHARE_OF_RANGE * (self._high - self._low)))


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)
