"""Asks an agent's critic what it makes of each decision, as the agent plays."""

from dataclasses import dataclass

import numpy as np

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.players.base import Player
from rlgym_sb3.agents.policy.frozen_policy import FrozenPolicy, PolicyRunner
from rlgym_sb3.backends.buffers import Array


def appraised(player: Player, values: Array) -> Player:
    """The same player of one match, which also writes the value of each of its cars, if it has a critic."""
    if not isinstance(player, Agent):
        return player
    policy = _PolicyWithValues(**vars(player.policy), values=values)
    return Agent(player.name, policy, player.training_spec, player.algo, player.steps)


@dataclass(frozen=True)
class _PolicyWithValues(FrozenPolicy):
    values: Array

    def in_play(self, n_slots: int, rng: np.random.Generator) -> PolicyRunner:
        return PolicyRunner(self, n_slots, rng, self.values)
