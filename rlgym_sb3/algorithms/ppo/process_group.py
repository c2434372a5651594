"""What PPO needs of the processes that train one policy together."""

from typing import Protocol

import torch


class ProcessGroup(Protocol):
    """Each has as many rows, and makes as many updates, as the others."""

    size: int

    def add_up(self, tensor: torch.Tensor) -> None:
        """Replace `tensor` with its sum over all of them, the same to the bit in each."""
