"""Copies between the host and a GPU through pinned memory, so that only a download is waited for."""

import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlgym_sb3.backends.buffers import Array


class Staging:
    """Between two uploads there must be a download, which shows that the GPU has read the first.

    :param sleeps: Whether a wait leaves its core to the physics. Spinning ends a little sooner.
    """

    def __init__(self, device: torch.device, sleeps: bool) -> None:
        self._device = device
        self._pinned: dict[Hashable, Tensor] = {}
        self._event: Any = None
        if device.type != "cuda":
            return
        try:
            self._event = torch.cuda.Event(blocking=sleeps)  # type: ignore[no-untyped-call]
            sent, there = np.arange(1 << 16, dtype=np.float32), torch.empty(1 << 16, device=device)
            self.upload([sent], [there])
            cause = None if np.array_equal(self.download(there.neg()), -sent) else "a copy gave other numbers"
        except RuntimeError as error:
            cause = str(error).partition("\n")[0] or repr(error)
        self._pinned.clear()
        if cause:
            self._event = None
            warnings.warn(f"Pinned memory is not used, which is only slower: {cause}", stacklevel=2)

    def upload(self, arrays: Sequence[Array], targets: Sequence[Tensor]) -> None:
        for place, (array, target) in enumerate(zip(arrays, targets, strict=True)):
            if self._event is None:
                source = torch.from_numpy(np.ascontiguousarray(array))
            else:
                source = self._pinned_like(target, place)
                source.numpy()[...] = array
            target.copy_(source, non_blocking=self._device.type == "cuda")

    def download(self, tensor: Tensor, meanwhile: Callable[[], None] = lambda: None) -> Array:
        """:param meanwhile: Queues work on the GPU that need not be waited for."""
        if self._event is None:
            meanwhile()
            return tensor.cpu().numpy()
        pinned = self._pinned_like(tensor, None).copy_(tensor, non_blocking=True)
        self._event.record(torch.cuda.current_stream(self._device))
        meanwhile()
        self._event.synchronize()
        return pinned.numpy().copy()

    def _pinned_like(self, tensor: Tensor, place: int | None) -> Tensor:
        if (key := (place, tensor.shape, tensor.dtype)) not in self._pinned:
            self._pinned[key] = torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True)
        return self._pinned[key]
