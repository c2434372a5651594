"""Asks an agent's critic what it makes of each decision, as the agent plays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.players.base import Player
from rlgym_sb3.agents.policy.frozen_policy import FrozenPolicy, PolicyRunner
from rlgym_sb3.backends.buffers import Array, Observations


def appraised(player: Player, values: Array) -> Player:
    """The same player of one match, which also writes the value of each of its cars, if it has a critic."""
    if not isinstance(player, Agent):
        return player
    policy = _AppraisedPolicy(**vars(player.policy), values=values)
    return Agent(player.name, policy, player.training_spec, player.algo, player.steps)


@dataclass(frozen=True)
class _AppraisedPolicy(FrozenPolicy):
    values: Array

    def in_play(self, n_slots: int, rng: np.random.Generator) -> PolicyRunner:
        return _AppraisedInPlay(self, n_slots, rng)


class _AppraisedInPlay(PolicyRunner):
    def __init__(self, frozen: _AppraisedPolicy, n_slots: int, rng: np.random.Generator) -> None:
        super().__init__(frozen, n_slots, rng)
        self._values = frozen.values
        self._critics_memory = [torch.zeros(part.shape) for part in self._memory]

    def forget(self, slots: Array) -> None:
        super().forget(slots)
        for part in self._critics_memory:
            part[:, slots] = 0

    def _act_on(self, slots: Array, inputs: Observations, masks: Array | None) -> Array:
        memory = [torch.as_tensor(part[:, slots]) for part in self._memory]
        actions = super()._act_on(slots, inputs, masks)
        tensors, _ = self._network.obs_to_tensor(inputs)
        if (values := self._appraise(slots, tensors, actions, memory)) is not None:
            self._values[slots] = values.reshape(len(slots), -1).mean(dim=1).numpy()
        return actions

    def _appraise(self, slots: Array, inputs: Any, actions: Array, actors_memory: list[torch.Tensor]) -> Any:
        """A state's value, or else that of the action taken, as any number of quantiles or estimates to a row."""
        network = self._network
        if isinstance(network, RecurrentActorCriticPolicy):
            return self._appraise_with_memory(slots, inputs, actors_memory)
        if hasattr(network, "predict_values"):
            return network.predict_values(inputs)
        if choices := getattr(network, "q_net", None) or getattr(network, "quantile_net", None):
            return choices(inputs)[np.arange(len(slots)), ..., actions]
        if hasattr(network, "critic"):
            estimates = network.critic(inputs, torch.as_tensor(network.scale_action(actions), dtype=torch.float32))
            return torch.cat(estimates, dim=1) if isinstance(estimates, tuple) else estimates
        return None

    def _appraise_with_memory(self, slots: Array, inputs: Any, actors_memory: list[torch.Tensor]) -> Any:
        network, no_starts = self._network, torch.zeros(len(slots))
        if network.lstm_critic is None:
            return network.predict_values(inputs, tuple(actors_memory), no_starts)
        memory = tuple(part[:, slots] for part in self._critics_memory)
        values = network.predict_values(inputs, memory, no_starts)
        features = network.extract_features(inputs)
        features = features[1] if isinstance(features, tuple) else features
        _, memory = network._process_sequence(features, memory, no_starts, network.lstm_critic)
        for part, new in zip(self._critics_memory, memory, strict=True):
            part[:, slots] = new
        return values
