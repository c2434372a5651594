"""DQN for many rows, with prioritised replay."""

import stable_baselines3
import torch

from rlgym_sb3.algorithms.q_learning.algorithm import QLearning
from rlgym_sb3.algorithms.q_learning.transitions import Transitions


class DQN(QLearning, stable_baselines3.DQN):
    """Takes the arguments of SB3's DQN and those of `QLearning`. Priorities come from the absolute TD error."""

    def _networks(self) -> tuple[torch.nn.Module, torch.nn.Module]:
        return self.q_net, self.q_net_target

    def _losses_and_errors(self, transitions: Transitions) -> tuple[torch.Tensor, torch.Tensor]:
        with torch.no_grad():
            best_next = self.q_net_target(transitions.next_observations).amax(dim=1, keepdim=True)
            targets = self._targets(transitions, best_next)
        values = self.q_net(transitions.observations).gather(1, transitions.actions.long())
        return torch.nn.functional.smooth_l1_loss(values, targets, reduction="none"), values.detach() - targets
