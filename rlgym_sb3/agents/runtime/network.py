"""A policy's layers and its choice of an action, in NumPy, for one car."""

import math
from collections.abc import Callable, Mapping
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from rlgym_sb3.backends.buffers import Array

Layer = Mapping[str, Any]
"""Its `type`, its numbers, and for each of its arrays the key in the weights."""

# SB3's limits for SAC, TQC and CrossQ.
_LOG_STD_RANGE = (-20, 2)


def _sigmoid(x: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(x / 2))


def _gelu(x: Array, approximate: str) -> Array:
    if approximate == "tanh":
        return np.asarray(0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))))
    return np.asarray(0.5 * x * (1 + np.array(list(map(math.erf, (x / math.sqrt(2)).tolist())), x.dtype)))


def _elu(x: Array, alpha: float) -> Array:
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0)))


# By the name of torch's class. The parameters are that class's attributes.
LAYERS: dict[str, Callable[..., Any]] = {
    "Linear": lambda x, weight, bias=0: weight @ x + bias,
    "LayerNorm": lambda x, eps, weight=1, bias=0: (x - x.mean()) / np.sqrt(x.var() + eps) * weight + bias,
    "BatchRenorm1d": lambda x, ra_mean, ra_var, eps, scale, bias: (x - ra_mean) / np.sqrt(ra_var + eps) * scale + bias,
    "ReLU": lambda x: np.maximum(x, 0),
    "LeakyReLU": lambda x, negative_slope: np.where(x > 0, x, negative_slope * x),
    "PReLU": lambda x, weight: np.where(x > 0, x, weight * x),
    "Hardtanh": lambda x, min_val, max_val: x.clip(min_val, max_val),
    "ReLU6": lambda x: x.clip(0, 6),
    "Tanh": lambda x: np.tanh(x),
    "Sigmoid": _sigmoid,
    "SiLU": lambda x: x * _sigmoid(x),
    "Mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "Softplus": lambda x, beta: np.logaddexp(0, beta * x) / beta,
    "ELU": _elu,
    "SELU": lambda x: 1.0507009873554805 * _elu(x, 1.6732632423543772),
    "GELU": _gelu,
}


class Network:
    """:param design: The `layers` in order, and the `head` that turns the last one's output into an action."""

    def __init__(self, design: Mapping[str, Any], weights: Mapping[str, Array], rng: np.random.Generator) -> None:
        self._head, self._weights, self._rng = design["head"], weights, rng
        self._layers = [self._bound(layer) for layer in design["layers"]]
        self._spread = self._bound(self._head["log_std"]) if "log_std" in self._head else None
        self._memory: dict[int, tuple[Array, Array]] = {}

    def forget(self) -> None:
        self._memory.clear()

    def act(self, features: Array, mask: Array | None, samples: bool) -> Array:
        latent = output = features
        for index, (kind, parameters) in enumerate(self._layers):
            latent = output
            output = self._lstm(index, output, **parameters) if kind == "LSTM" else LAYERS[kind](output, **parameters)
        if self._head["type"] == "choices":
            return self._choose(output, mask, samples)
        if self._head["type"] == "switches":
            return np.asarray(output > (self._rng.logistic(size=output.shape) if samples else 0), np.int64)
        if samples and self._spread is not None:
            kind, parameters = self._spread
            log_std = LAYERS[kind](latent, **parameters).clip(*_LOG_STD_RANGE) if kind else parameters["value"]
            output = output + np.exp(log_std) * self._rng.standard_normal(output.shape)
        low, high = np.array(self._head["low"]), np.array(self._head["high"])
        output = np.tanh(output) if self._head["has_tanh"] else output
        return np.asarray(low + (output + 1) / 2 * (high - low) if self._head["is_scaled"] else output.clip(low, high))

    def _choose(self, output: Array, mask: Array | None, samples: bool) -> Array:
        sizes = self._head["sizes"]
        scores = output.reshape(-1, sum(sizes)).sum(axis=0)  # QR-DQN's quantiles rank as their mean does
        if samples:
            scores = scores + self._rng.gumbel(size=scores.shape)
        if mask is not None:
            scores = np.where(mask, scores, -np.inf)
        return np.array([scores[start:end].argmax() for start, end in pairwise(accumulate(sizes, initial=0))])

    def _lstm(
        self, index: int, x: Array, weight_ih: Array, weight_hh: Array, bias_ih: Any = 0, bias_hh: Any = 0
    ) -> Array:
        hidden, cell = self._memory.get(index) or np.zeros((2, weight_hh.shape[1]), np.float32)
        let_in, keep, news, let_out = np.split(weight_ih @ x + bias_ih + weight_hh @ hidden + bias_hh, 4)
        cell = _sigmoid(keep) * cell + _sigmoid(let_in) * np.tanh(news)
        self._memory[index] = (_sigmoid(let_out) * np.tanh(cell), cell)
        return self._memory[index][0]

    def _bound(self, layer: Layer) -> tuple[str, dict[str, Any]]:
        arrays = {name: self._weights[key] for name, key in layer["arrays"].items()}
        return layer["type"], layer["numbers"] | arrays
