"""Moves several arrays to or from a device in one copy. For a few rows, each copy costs as much as the network."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlgym_sb3.backends.buffers import Array, Observations


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """From the CPU, without waiting for what a CUDA device is doing. The tensor may be changed afterwards."""
    if device.type != "cuda":
        return tensor.to(device)
    return torch.empty(tensor.shape, dtype=tensor.dtype, device=device).copy_(tensor, non_blocking=True)


def arrays_to(device: torch.device, arrays: Observations, dtype: torch.dtype | None = None) -> Any:
    """An array or a dict of them as tensors. On the CPU they share their memory."""
    if isinstance(arrays, dict):
        return {key: arrays_to(device, array, dtype) for key, array in arrays.items()}
    return to_device(torch.as_tensor(arrays, dtype=dtype), device)


def upload(arrays: Sequence[Array], device: torch.device) -> list[Tensor]:
    """Copies, even on the CPU, as an env may write over what it has returned."""
    return _moved([torch.from_numpy(np.array(array, order="C")) for array in arrays], device)


def download(tensors: Sequence[Tensor]) -> list[Tensor]:
    return _moved(list(tensors), torch.device("cpu"))


def _moved(tensors: list[Tensor], device: torch.device) -> list[Tensor]:
    if tensors[0].is_cpu and device.type == "cpu":
        return tensors
    # With the widest types first, each part begins at a multiple of its own width.
    order = sorted(range(len(tensors)), key=lambda index: -tensors[index].element_size())
    # The new axis has the stride of 1 that a view as bytes needs, which `contiguous` does not give a single number.
    parts = [tensors[index].unsqueeze(-1).view(torch.uint8).flatten() for index in order]
    joined = to_device(torch.cat(parts), device) if tensors[0].is_cpu else torch.cat(parts).to(device)
    moved = list(tensors)
    for index, part, end in zip(order, parts, accumulate(map(len, parts)), strict=True):
        moved[index] = joined[end - len(part) : end].view(tensors[index].dtype).view(tensors[index].shape)
    return moved
