"""Runs a Linear layer next to a ReLU with the core's matrix product, which passes over zeros.

Of a trained ReLU layer's outputs, and so of its gradients, about three quarters are zero.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlgym_sb3 import _core
from rlgym_sb3.backends.buffers import Array

# With AVX-512, a library multiplies all of the zeros in less time.
IS_USED = _core.has_sparse_product() and torch.backends.cpu.get_cpu_capability() == "AVX2"
# Below this, the Python around a product costs more than is saved.
_LEAST_PRODUCTS = 1 << 21
# The core's time as a share of MKL's, on Zen 3: one part for each number that is not zero, and one for all of them.
_COST_OF_NONZEROS, _COST_OF_ALL = 1.15, 0.17
_TILE = 64
_ROWS_SAMPLED = 8


def suits(inputs: Tensor, layer: nn.Linear, has_relu: bool) -> bool:
    """The core works on one thread, so it is for the threads that each take their own chunk of a batch."""
    n_inputs, n_outputs = layer.in_features, layer.out_features
    return (
        IS_USED
        and min(n_inputs, n_outputs) >= _TILE
        and inputs.is_cpu
        and inputs.dim() == 2
        and inputs.shape[0] * n_inputs * n_outputs >= _LEAST_PRODUCTS
        and inputs.dtype == layer.weight.dtype == torch.float32
        and layer.bias is not None
        and torch.get_num_threads() == 1
        and not torch.is_autocast_enabled("cpu")
        and (has_relu or _gains(inputs.numpy(force=True), n_outputs))
    )


def linear(inputs: Tensor, layer: nn.Linear, has_relu: bool) -> Tensor:
    if not torch.is_grad_enabled():
        return _forward(inputs, layer.weight, layer.bias, has_relu)
    outputs: Tensor = _SparseLinear.apply(inputs, layer.weight, layer.bias, has_relu)
    return outputs


class _SparseLinear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor, has_relu: bool) -> Tensor:
        outputs = _forward(inputs, weight, bias, has_relu)
        # Unless they are needed, an in-place layer that follows is free to overwrite the outputs.
        context.save_for_backward(inputs, weight, outputs if has_relu else None)
        return outputs

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, Tensor, None]:
        inputs, weight, outputs = context.saved_tensors
        if outputs is not None:
            gradient = torch.ops.aten.threshold_backward.default(gradient, outputs, 0)
        before, after, input_gradient = inputs.numpy(force=True), gradient.numpy(force=True), None
        if is_sparse := _gains(after, before.shape[1]):
            weight_gradient = _product(after.T, before)
        elif _gains(before, after.shape[1]):
            weight_gradient = _product(before.T, after).t()
        else:
            weight_gradient = gradient.t() @ inputs
        if context.needs_input_grad[0]:
            input_gradient = _product(after, weight.numpy(force=True)) if is_sparse else gradient @ weight
        return input_gradient, weight_gradient, gradient.sum(dim=0), None


def _forward(inputs: Tensor, weight: Tensor, bias: Tensor, has_relu: bool) -> Tensor:
    if _gains(left := inputs.numpy(force=True), weight.shape[0]):
        return _product(left, weight.numpy(force=True).T, np.ascontiguousarray(bias.numpy(force=True)), has_relu)
    outputs = nn.functional.linear(inputs, weight, bias)
    return outputs.relu_() if has_relu else outputs


def _gains(left: Array, width: int) -> bool:
    """Whether the core is the faster for a product of `left` that is so wide, as judged by a few of its rows."""
    sample = left[:: max(1, len(left) // _ROWS_SAMPLED)]
    cost = _COST_OF_NONZEROS * np.count_nonzero(sample != 0) / sample.size + _COST_OF_ALL
    return cost * math.ceil(width / _TILE) * _TILE < width


def _product(left: Array, right: Array, bias: Array | None = None, has_relu: bool = False) -> Tensor:
    out = torch.empty(len(left), right.shape[1], dtype=torch.float32)
    left, right = left if left.flags.forc else left.copy(), right if right.flags.forc else right.copy()
    _core.sparse_product(left, right, bias, has_relu, out.numpy())
    return out
