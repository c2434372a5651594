"""Runs a Linear layer next to a ReLU with the core's matrix product, which passes over zeros.

Of a trained ReLU layer's outputs, and so of its gradients, about three quarters are zero.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlgym_sb3 import _core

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
    return (
        IS_USED
        and inputs.is_cpu
        and inputs.dim() == 2
        and inputs.dtype == layer.weight.dtype == torch.float32
        and layer.bias is not None
        and len(inputs) * layer.weight.numel() >= _LEAST_PRODUCTS
        and torch.get_num_threads() == 1
        and not torch.is_autocast_enabled("cpu")
        and (has_relu or _gains(inputs, layer.out_features))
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
        input_gradient = None
        if is_sparse := _gains(gradient, inputs.shape[1]):
            weight_gradient = _product(gradient.t(), inputs)
        elif _gains(inputs, gradient.shape[1]):
            weight_gradient = _product(inputs.t(), gradient).t()
        else:
            weight_gradient = gradient.t() @ inputs
        if context.needs_input_grad[0]:
            input_gradient = _product(gradient, weight) if is_sparse else gradient @ weight
        return input_gradient, weight_gradient, gradient.sum(dim=0), None


def _forward(inputs: Tensor, weight: Tensor, bias: Tensor, has_relu: bool) -> Tensor:
    if _gains(inputs, len(weight)):
        return _product(inputs, weight.t(), bias, has_relu)
    outputs = torch.addmm(bias, inputs, weight.t())
    return outputs.relu_() if has_relu else outputs


def _gains(left: Tensor, width: int) -> bool:
    """Whether the core is the faster for a product of `left` that is so wide, as judged by a few of its rows."""
    sample = left.detach().numpy()[:: max(1, len(left) // _ROWS_SAMPLED)]
    cost = _COST_OF_NONZEROS * np.count_nonzero(sample != 0) / sample.size + _COST_OF_ALL
    return cost * math.ceil(width / _TILE) * _TILE < width


def _product(left: Tensor, right: Tensor, bias: Tensor | None = None, has_relu: bool = False) -> Tensor:
    factors = (factor.detach().numpy() for factor in (left, right))
    first, second = (factor if factor.flags.forc else factor.copy() for factor in factors)
    out = torch.empty(len(left), right.shape[1], dtype=torch.float32)
    _core.sparse_product(
        first, second, None if bias is None else bias.detach().contiguous().numpy(), has_relu, out.numpy()
    )
    return out
