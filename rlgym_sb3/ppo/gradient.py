"""One batch's gradient, summed over its pieces and over the ranks."""

from dataclasses import dataclass

import torch
from torch import Tensor

from rlgym_sb3.ppo.experience import Batch
from rlgym_sb3.ppo.objective import Objective
from rlgym_sb3.ppo.passes import Passes
from rlgym_sb3.ppo.peers import Peers

# SB3's.
_LEAST_SPREAD = 1e-8


@dataclass(frozen=True)
class Gradient:
    passes: Passes
    objective: Objective
    parameters: list[Tensor]
    normalize_advantage: bool
    piece_size: int | None
    peers: Peers | None

    def accumulate(self, batch: Batch) -> Tensor:
        """Into each parameter's `grad`. Returns the batch's mean of each of `FIGURES`."""
        count = len(batch.rows) * (self.peers.size if self.peers else 1)
        mean, spread = self._moments(batch, count) if self.normalize_advantage and count > 1 else (0.0, 1.0)
        sums = []
        for samples in batch.pieces(self.piece_size):
            ratings = self.passes.rate(samples.observations, samples.actions, samples.action_masks)
            loss, figures = self.objective.sums(samples, (samples.advantages - mean) / spread, *ratings)
            torch.autograd.backward(loss / count)
            sums.append(figures)
        means = torch.stack(sums).sum(dim=0) / count
        if self.peers:
            _add_up(self.peers, [means, *(own.grad for own in self.parameters if own.grad is not None)])
        return means

    def _moments(self, batch: Batch, count: int) -> tuple[Tensor, Tensor]:
        """Of the whole batch's advantages, whichever piece or rank they are in."""
        advantages = batch.pool.advantages[batch.rows]
        if not self.peers:
            return advantages.mean(), advantages.std() + _LEAST_SPREAD
        exact = advantages.double()
        sums = torch.stack([exact.sum(), exact.square().sum()])
        self.peers.add_up(sums)
        mean = sums[0] / count
        variance = ((sums[1] - sums[0] * mean) / (count - 1)).clamp(min=0)
        return mean.float(), variance.sqrt().float() + _LEAST_SPREAD


def _add_up(peers: Peers, tensors: list[Tensor]) -> None:
    """In one exchange."""
    flat = torch.cat([own.flatten() for own in tensors])
    peers.add_up(flat)
    for own, total in zip(tensors, torch.split(flat, [own.numel() for own in tensors]), strict=True):
        own.copy_(total.view(own.shape))
