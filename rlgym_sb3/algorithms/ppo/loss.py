"""PPO's loss, as sums over samples, so that pieces of a batch and other ranks' batches simply add up."""

from typing import NamedTuple

import torch
from torch import Tensor

from rlgym_sb3.algorithms.ppo.minibatches import Samples

FIGURES = ("loss", "policy_gradient_loss", "value_loss", "entropy_loss", "approx_kl", "clip_fraction")
"""By their names in SB3's log."""


class PPOLoss(NamedTuple):
    clip_range: float
    clip_range_vf: float | None
    ent_coef: float
    vf_coef: float

    def sums(
        self, samples: Samples, advantages: Tensor, values: Tensor, log_probs: Tensor, entropies: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The loss, and `FIGURES` without gradients."""
        log_ratios = log_probs - samples.old_log_prob
        ratios = log_ratios.exp()
        clipped = ratios.clamp(1 - self.clip_range, 1 + self.clip_range)
        policy_loss = -torch.min(advantages * ratios, advantages * clipped).sum()
        values = values.flatten()
        if self.clip_range_vf is not None:
            values = samples.old_values + (values - samples.old_values).clamp(-self.clip_range_vf, self.clip_range_vf)
        value_loss = torch.nn.functional.mse_loss(values, samples.returns, reduction="sum")
        entropy_loss = log_probs.sum() if entropies is None else -entropies.sum()
        loss = policy_loss + self.ent_coef * entropy_loss + self.vf_coef * value_loss
        with torch.no_grad():
            changes = ratios - 1
            divergence, n_clipped = (changes - log_ratios).sum(), (changes.abs() > self.clip_range).sum()
            return loss, torch.stack([loss, policy_loss, value_loss, entropy_loss, divergence, n_clipped])
