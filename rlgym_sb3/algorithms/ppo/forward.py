"""The two passes that PPO makes through a policy: acting, and rating actions that were taken."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import MlpExtractor
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import Tensor, nn

from rlgym_sb3.algorithms.ppo.categorical import Categoricals
from rlgym_sb3.algorithms.ppo.dense import is_hooked, run_layers
from rlgym_sb3.backends.buffers import Array

Precision = Literal["float32", "bfloat16"]


class Decision(NamedTuple):
    actions: Tensor
    log_probs: Tensor
    wait_for_values: Callable[[], Tensor]


class Division(NamedTuple):
    n_pieces: int
    is_for_thread_pool: bool = False


class PolicyForward:
    """By the policy's own methods, which suits any policy."""

    has_stock_layout = False
    """Whether the actor and the critic are known to be those of SB3's `MlpExtractor`."""

    def __init__(self, policy: Any) -> None:
        self._policy = policy

    def divide(self, count: int, most_at_once: int | None) -> Division:
        return Division(math.ceil(count / (most_at_once or count)))

    def act(self, observations: PyTorchObs, masks: Array | None) -> Decision:
        keywords = {} if masks is None else {"action_masks": masks}
        actions, values, log_probs = self._policy(observations, **keywords)
        return Decision(actions, log_probs, lambda: values)

    def rate(
        self, observations: PyTorchObs, actions: Tensor, masks: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Values, log-probabilities and entropies."""
        if isinstance(self._policy.action_space, spaces.Discrete):
            actions = actions.long().flatten()
        keywords = {} if masks is None else {"action_masks": masks.float()}  # As sb3-contrib's buffers hold them.
        values, log_probs, entropies = self._policy.evaluate_actions(observations, actions, **keywords)
        return values, log_probs, entropies


class DirectForward(PolicyForward):
    """Does what SB3's methods do, with the policy's own modules. The last layers are always in float32."""

    def __init__(self, policy: Any, dtype: torch.dtype) -> None:
        super().__init__(policy)
        self._dtype = dtype
        self._choices = choices_of(policy)
        self.has_stock_layout = type(policy.mlp_extractor) is MlpExtractor and not is_hooked(policy.mlp_extractor)

    def act(self, observations: PyTorchObs, masks: Array | None) -> Decision:
        latent, values = self._latent_and_values(observations)
        allowed = None if masks is None else torch.as_tensor(masks, device=latent.device)
        if self._choices is None:
            distribution = self._distribution(latent, allowed)
            actions = distribution.get_actions()
            log_probs = distribution.log_prob(actions)
        else:
            actions, log_probs = self._choices.draw(self._logits(latent), allowed, self._choices.luck(len(latent)))
        return Decision(actions.reshape(-1, *self._policy.action_space.shape), log_probs, lambda: values)

    def rate(
        self, observations: PyTorchObs, actions: Tensor, masks: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        latent, values = self._latent_and_values(observations)
        if self._choices is not None:
            return values, *self._choices.rate(self._logits(latent), masks, actions)
        if isinstance(self._policy.action_space, spaces.Discrete):
            actions = actions.long().flatten()
        distribution = self._distribution(latent, masks)
        return values, distribution.log_prob(actions), distribution.entropy()

    def _latent_and_values(self, observations: PyTorchObs) -> tuple[Tensor, Tensor]:
        policy, networks = self._policy, self._policy.mlp_extractor
        with self._in_own_precision():
            features = policy.extract_features(observations)
            for_actor, for_critic = (features, features) if policy.share_features_extractor else features
            if self.has_stock_layout:
                actor = self._through(networks.policy_net, for_actor)
                critic = self._through(networks.value_net, for_critic)
            elif policy.share_features_extractor:
                actor, critic = networks(features)
            else:
                actor, critic = networks.forward_actor(for_actor), networks.forward_critic(for_critic)
        return actor.float(), policy.value_net(critic.float())

    def _through(self, network: nn.Module, features: Tensor) -> Tensor:
        layers = list(network) if type(network) is nn.Sequential and not is_hooked(network) else [network]
        return run_layers(layers, features.to(self._dtype))

    def _logits(self, latent: Tensor) -> Tensor:
        return run_layers([self._policy.action_net], latent)

    def _in_own_precision(self) -> AbstractContextManager[Any]:
        return nullcontext() if self._dtype == torch.float32 else torch.autocast(self._policy.device.type, self._dtype)

    def _distribution(self, latent: Tensor, masks: Tensor | None) -> Any:
        distribution = self._policy._get_action_dist_from_latent(latent)
        if masks is not None:
            distribution.apply_masking(masks)
        return distribution


def has_bfloat16(device: torch.device) -> bool:
    """torch would emulate it, more slowly than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def choices_of(policy: Any) -> Categoricals | None:
    space, home = policy.action_space, type(policy.action_dist).__module__
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) and home.startswith(
        ("stable_baselines3.", "sb3_contrib.")
    ):
        return Categoricals(np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist())
    return None
