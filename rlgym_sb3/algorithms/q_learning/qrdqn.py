"""QRDQN for many rows, with prioritised replay."""

import sb3_contrib
import torch

from rlgym_sb3.algorithms.q_learning.algorithm import QLearning
from rlgym_sb3.algorithms.q_learning.transitions import Transitions


class QRDQN(QLearning, sb3_contrib.QRDQN):
    """Takes the arguments of sb3_contrib's QRDQN and those of `QLearning`. Priorities come from the quantile loss."""

    def _networks(self) -> tuple[torch.nn.Module, torch.nn.Module]:
        return self.quantile_net, self.quantile_net_target

    def _losses_and_errors(self, transitions: Transitions) -> tuple[torch.Tensor, torch.Tensor]:
        with torch.no_grad():
            next_quantiles = self.quantile_net_target(transitions.next_observations)
            best_actions = next_quantiles.mean(dim=1).argmax(dim=1)
            targets = self._targets(transitions, _of_actions(next_quantiles, best_actions))
        quantiles = _of_actions(self.quantile_net(transitions.observations), transitions.actions.long())
        losses = _quantile_losses(quantiles, targets)
        return losses, losses


def _of_actions(quantiles: torch.Tensor, actions: torch.Tensor) -> torch.Tensor:
    """From (transitions, quantiles, actions) to (transitions, quantiles)."""
    return quantiles.gather(2, actions.view(-1, 1, 1).expand(-1, quantiles.shape[1], 1)).squeeze(2)


def _quantile_losses(quantiles: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """The quantile Huber loss (Dabney et al., 2018) of each transition. sb3_contrib offers only a batch's mean."""
    count = quantiles.shape[1]
    levels = (torch.arange(count, device=quantiles.device)[:, None] + 0.5) / count
    estimates, outcomes = quantiles[:, :, None].expand(-1, -1, count), targets[:, None, :].expand(-1, count, -1)
    slopes = torch.where(outcomes < estimates, 1 - levels, levels)
    distances = torch.nn.functional.smooth_l1_loss(estimates, outcomes, reduction="none")
    return (slopes * distances).sum(dim=1).mean(dim=1, keepdim=True)
