"""The two passes that PPO makes through a policy: acting, and rating actions that were taken."""

import warnings
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor, MlpExtractor
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import Tensor, nn

from rlgym_sb3.errors import UsageError
from rlgym_sb3.ppo.categorical import Categoricals
from rlgym_sb3.ppo.dense import is_hooked, run_layers

Precision = Literal["float32", "bfloat16"]

_BYPASSED_METHODS = ("forward", "evaluate_actions", "_get_action_dist_from_latent")
# For each thread. A layer's outputs for one piece of a batch then stay in the processor's cache.
_OUTPUTS_IN_CACHE = 1 << 19
_LEAST_PIECE = 1024


class Passes:
    """By the policy's own methods, which suits any policy."""

    best_piece: int | None = None
    """The most samples that are worth taking through at once, where that cannot change the result."""

    def __init__(self, policy: Any) -> None:
        self._policy = policy

    def act(self, observations: PyTorchObs, masks: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """Actions, values and log-probabilities."""
        actions, values, log_probs = self._policy(observations, **_as_keyword(masks))
        return actions, values, log_probs

    def rate(
        self, observations: PyTorchObs, actions: Tensor, masks: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Values, log-probabilities and entropies."""
        if isinstance(self._policy.action_space, spaces.Discrete):
            actions = actions.long().flatten()
        values, log_probs, entropies = self._policy.evaluate_actions(observations, actions, **_as_keyword(masks))
        return values, log_probs, entropies


class _DirectPasses(Passes):
    """Does what SB3's methods do, with the policy's own modules. The last layers are always in float32."""

    def __init__(self, policy: Any, dtype: torch.dtype) -> None:
        super().__init__(policy)
        self._dtype = dtype
        space = policy.action_space
        self._choices = None
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) and _is_stock(policy.action_dist):
            sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
            self._choices = Categoricals(np.ravel(sizes).tolist())
        self._is_mlp = type(policy.mlp_extractor) is MlpExtractor and not is_hooked(policy.mlp_extractor)
        if self._is_mlp and type(policy.features_extractor) is FlattenExtractor and policy.device.type == "cpu":
            widest = max(own.out_features for own in policy.modules() if isinstance(own, nn.Linear))
            self.best_piece = max(_LEAST_PIECE, _OUTPUTS_IN_CACHE // widest) * torch.get_num_threads()

    def act(self, observations: PyTorchObs, masks: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        latent, values = self._latent_and_values(observations)
        if self._choices is None:
            distribution = self._distribution(latent, masks)
            actions = distribution.get_actions()
            log_probs = distribution.log_prob(actions)
        else:
            actions, log_probs = self._choices.draw(run_layers([self._policy.action_net], latent), masks)
        return actions.reshape(-1, *self._policy.action_space.shape), values, log_probs

    def rate(
        self, observations: PyTorchObs, actions: Tensor, masks: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        latent, values = self._latent_and_values(observations)
        if self._choices is not None:
            return values, *self._choices.rate(run_layers([self._policy.action_net], latent), masks, actions)
        if isinstance(self._policy.action_space, spaces.Discrete):
            actions = actions.long().flatten()
        distribution = self._distribution(latent, masks)
        return values, distribution.log_prob(actions), distribution.entropy()

    def _latent_and_values(self, observations: PyTorchObs) -> tuple[Tensor, Tensor]:
        policy, networks = self._policy, self._policy.mlp_extractor
        with self._in_own_precision():
            features = policy.extract_features(observations)
            for_actor, for_critic = (features, features) if policy.share_features_extractor else features
            if self._is_mlp:
                actor = run_layers(_layers_of(networks.policy_net), for_actor.to(self._dtype))
                critic = run_layers(_layers_of(networks.value_net), for_critic.to(self._dtype))
            elif policy.share_features_extractor:
                actor, critic = networks(features)
            else:
                actor, critic = networks.forward_actor(for_actor), networks.forward_critic(for_critic)
        return actor.float(), policy.value_net(critic.float())

    def _in_own_precision(self) -> AbstractContextManager[Any]:
        return nullcontext() if self._dtype == torch.float32 else torch.autocast(self._policy.device.type, self._dtype)

    def _distribution(self, latent: Tensor, masks: Tensor | None) -> Any:
        distribution = self._policy._get_action_dist_from_latent(latent)
        if masks is not None:
            distribution.apply_masking(masks)
        return distribution


def passes_through(policy: Any, precision: Precision) -> Passes:
    """The fastest that give what the policy's own methods would."""
    stock = MaskableActorCriticPolicy if isinstance(policy, MaskableActorCriticPolicy) else ActorCriticPolicy
    own = [name for name in _BYPASSED_METHODS if _function_of(policy, name) is not getattr(stock, name)]
    if own or is_hooked(policy):
        if precision != "float32":
            cause = f"its own {own[0]}()" if own else "a hook"
            raise UsageError(f"precision must be float32 for {type(policy).__name__}, which has {cause}")
        return Passes(policy)
    if precision == "bfloat16" and not has_bfloat16(policy.device):
        warnings.warn(f"This {policy.device.type} has no bfloat16 arithmetic, so float32 is used.", stacklevel=2)
        precision = "float32"
    return _DirectPasses(policy, getattr(torch, precision))


def has_bfloat16(device: torch.device) -> bool:
    """torch would emulate it, more slowly than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def _function_of(owner: object, name: str) -> Any:
    return getattr(getattr(owner, name), "__func__", None)


def _is_stock(distribution: object) -> bool:
    return type(distribution).__module__.startswith(("stable_baselines3.", "sb3_contrib."))


def _layers_of(network: nn.Module) -> list[nn.Module]:
    return list(network) if type(network) is nn.Sequential and not is_hooked(network) else [network]


def _as_keyword(masks: Tensor | None) -> dict[str, Tensor]:
    return {} if masks is None else {"action_masks": masks}
