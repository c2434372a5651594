"""Fits a trained model to an observation that is its own with more features at the end."""

from collections.abc import Mapping
from contextlib import suppress

import torch
from gymnasium import spaces
from torch import Tensor

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.components.fingerprint import Fingerprint
from rlgym_sb3.agents.components.fixed_episode import N_STATES
from rlgym_sb3.agents.players.base import PlayerError
from rlgym_sb3.agents.policy.spec import STOCK_CLASSES, PolicySpec


def count_added(before: Fingerprint | None, agent: Agent | None) -> int:
    """How many features the agent's observation has after those of `before`. It is 0 if anything else differs."""
    if before is None or agent is None or (game := agent.training_spec.game) is None:
        return 0
    space, (n_rows, n_old) = game.components.spaces.observation, before.observations.shape
    is_longer = isinstance(space, spaces.Box) and len(space.shape) == 1 and space.shape[0] > n_old
    if not is_longer or agent.policy.stages or not _reads_features_in_order(agent.policy.design):
        return 0
    n_cars = n_rows // N_STATES
    for n_blue in range(n_cars + 1):  # A fingerprint does not tell how its cars were split.
        with suppress(PlayerError):
            now = Fingerprint.of(game.components, (n_blue, n_cars - n_blue), is_masked=False)
            beginning = now._replace(observations=now.observations[:, :n_old])
            # An observation without padding is its old self again in the old teams.
            if now.observations.shape[1:] == space.shape and not before.change_in_meaning(beginning, game.components):
                return int(space.shape[0] - n_old)
    return 0


def widened(saved: Mapping[str, Tensor], present: Mapping[str, Tensor], n_old: int, n_added: int) -> dict[str, Tensor]:
    """With zeros for the added features in each layer that reads the observation. A critic's action follows them."""

    def fitted(name: str, weight: Tensor) -> Tensor:
        if weight.dim() != 2 or name not in present or present[name].shape != (len(weight), weight.shape[1] + n_added):
            return weight
        return torch.cat([weight[:, :n_old], weight.new_zeros(len(weight), n_added), weight[:, n_old:]], dim=1)

    return {name: fitted(name, weight) for name, weight in saved.items()}


def _reads_features_in_order(design: PolicySpec) -> bool:
    """In any other network, the features might have other places among a layer's inputs."""
    is_stock = design.policy_class in STOCK_CLASSES.values()
    return is_stock and not any(map(design.kwargs.get, ("attention", "features_extractor_class")))
