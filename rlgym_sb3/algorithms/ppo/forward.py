"""The two forward passes that PPO makes through a policy: choosing actions, and evaluating those that were taken.

Each class here is faster than the one before it, and fits fewer policies. `fastest_forward` chooses among them.
"""

import math
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor, MlpExtractor
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import Tensor, nn

from rlgym_sb3.algorithms.ppo.categorical import Categoricals
from rlgym_sb3.algorithms.ppo.dense import is_hooked, run_layers
from rlgym_sb3.algorithms.ppo.thread_pool import thread_pool, thread_pool_size
from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.common.errors import UsageError

Precision = Literal["float32", "bfloat16"]

_BYPASSED_METHODS = ("forward", "evaluate_actions", "_get_action_dist_from_latent", "extract_features")
# These treat each sample by itself, and keep no state.
_PLAIN_LAYERS = (
    *(FlattenExtractor, MlpExtractor, nn.Sequential, nn.Flatten, nn.Linear, nn.LayerNorm),
    *(nn.ReLU, nn.Tanh, nn.LeakyReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Mish),
)
# A layer's outputs for one chunk of a batch then stay in the processor's cache.
_OUTPUTS_IN_CACHE = 1 << 19
_LEAST_CHUNK_SIZE = 1024
# Samples times weights that take as long as the Python of one chunk.
_WORTH_A_THREAD = 1 << 23


class Decision(NamedTuple):
    actions: Tensor
    log_probs: Tensor
    wait_for_values: Callable[[], Tensor]


class Chunking(NamedTuple):
    """How a batch is split."""

    n_chunks: int
    is_parallel: bool = False


class PolicyForward:
    """Calls the policy's own methods, which suits any policy."""

    def __init__(self, policy: Any) -> None:
        self._policy = policy

    def chunking(self, count: int, micro_batch_size: int | None) -> Chunking:
        return Chunking(math.ceil(count / (micro_batch_size or count)))

    def act(self, observations: PyTorchObs, masks: Array | None) -> Decision:
        keywords = {} if masks is None else {"action_masks": masks}
        actions, values, log_probs = self._policy(observations, **keywords)
        return Decision(actions, log_probs, lambda: values)

    def evaluate_actions(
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
        self._categoricals = _categoricals_of(policy)
        self._has_stock_layout = type(policy.mlp_extractor) is MlpExtractor and not is_hooked(policy.mlp_extractor)

    def act(self, observations: PyTorchObs, masks: Array | None) -> Decision:
        latent, values = self._latent_and_values(observations)
        allowed = None if masks is None else torch.as_tensor(masks, device=latent.device)
        if self._categoricals is None:
            distribution = self._distribution(latent, allowed)
            actions = distribution.get_actions()
            log_probs = distribution.log_prob(actions)
        else:
            uniform = self._categoricals.uniform_noise(len(latent))
            actions, log_probs = self._categoricals.sample(self._logits(latent), allowed, uniform)
        return Decision(actions.reshape(-1, *self._policy.action_space.shape), log_probs, lambda: values)

    def evaluate_actions(
        self, observations: PyTorchObs, actions: Tensor, masks: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        latent, values = self._latent_and_values(observations)
        if self._categoricals is not None:
            return values, *self._categoricals.log_prob_and_entropy(self._logits(latent), masks, actions)
        if isinstance(self._policy.action_space, spaces.Discrete):
            actions = actions.long().flatten()
        distribution = self._distribution(latent, masks)
        return values, distribution.log_prob(actions), distribution.entropy()

    def _latent_and_values(self, observations: PyTorchObs) -> tuple[Tensor, Tensor]:
        policy, networks = self._policy, self._policy.mlp_extractor
        with self._autocast():
            features = policy.extract_features(observations)
            actor_features, critic_features = (features, features) if policy.share_features_extractor else features
            if self._has_stock_layout:
                actor = self._run(networks.policy_net, actor_features)
                critic = self._run(networks.value_net, critic_features)
            elif policy.share_features_extractor:
                actor, critic = networks(features)
            else:
                actor, critic = networks.forward_actor(actor_features), networks.forward_critic(critic_features)
        return actor.float(), policy.value_net(critic.float())

    def _run(self, network: nn.Module, features: Tensor) -> Tensor:
        layers = list(network) if type(network) is nn.Sequential and not is_hooked(network) else [network]
        return run_layers(layers, features.to(self._dtype))

    def _logits(self, latent: Tensor) -> Tensor:
        return run_layers([self._policy.action_net], latent)

    def _autocast(self) -> AbstractContextManager[Any]:
        return nullcontext() if self._dtype == torch.float32 else torch.autocast(self._policy.device.type, self._dtype)

    def _distribution(self, latent: Tensor, masks: Tensor | None) -> Any:
        distribution = self._policy._get_action_dist_from_latent(latent)
        if masks is not None:
            distribution.apply_masking(masks)
        return distribution


class ChunkedForward(DirectForward):
    """Takes a batch through the networks a chunk at a time, on the thread pool.

    It is for plain layers and discrete actions on a CPU, where splitting a batch cannot change the result.
    """

    _categoricals: Categoricals

    @staticmethod
    def supports(policy: Any) -> bool:
        layers = [layer for layer in policy.modules() if layer is not policy]
        is_plain = all(type(layer) in _PLAIN_LAYERS and not is_hooked(layer) for layer in layers)
        # A hook on a gradient would see each chunk's, and not the batch's.
        is_watched = any(
            parameter._backward_hooks or parameter._post_accumulate_grad_hooks for parameter in policy.parameters()
        )
        return is_plain and not is_watched and policy.device.type == "cpu" and _categoricals_of(policy) is not None

    def __init__(self, policy: Any, dtype: torch.dtype) -> None:
        super().__init__(policy, dtype)
        widest = max(layer.out_features for layer in policy.modules() if isinstance(layer, nn.Linear))
        self._best_chunk_size = max(_LEAST_CHUNK_SIZE, _OUTPUTS_IN_CACHE // widest)
        self._n_weights = sum(parameter.numel() for parameter in policy.parameters())

    def chunking(self, count: int, micro_batch_size: int | None) -> Chunking:
        threads, most = thread_pool_size(), micro_batch_size or math.inf
        # The arithmetic is shared between the threads and the Python is not, so the best number is a square root.
        busy = min(threads, int(math.sqrt(min(count, most) * self._n_weights / _WORTH_A_THREAD)))
        if busy < 2 or most < threads:
            return Chunking(math.ceil(count / min(most, self._best_chunk_size * threads)))
        # Any of the threads may take a chunk, and each should get as many.
        chunk_size = min(self._best_chunk_size, most // threads) if count > most else self._best_chunk_size
        return Chunking(min(count, math.ceil(count / chunk_size / busy) * busy), is_parallel=True)

    def act(self, observations: PyTorchObs, masks: Array | None) -> Decision:
        """The critic is left to work while the env steps, so it fills the gaps in which a core would wait."""
        assert isinstance(observations, Tensor)
        n_chunks, is_parallel = self.chunking(len(observations), None)
        if not is_parallel:
            return super().act(observations, masks)
        features = self._policy.extract_features(observations)
        actor_features, critic_features = (features, features) if self._policy.share_features_extractor else features
        allowed = [None] * n_chunks if masks is None else torch.as_tensor(masks).tensor_split(n_chunks)
        uniform = self._categoricals.uniform_noise(len(observations)).tensor_split(n_chunks)
        sampled = thread_pool().map(self._sample, actor_features.tensor_split(n_chunks), allowed, uniform)
        values = thread_pool().map(self._values, critic_features.tensor_split(n_chunks))
        actions, log_probs = map(torch.cat, zip(*sampled, strict=True))
        actions = actions.reshape(-1, *self._policy.action_space.shape)
        return Decision(actions, log_probs, lambda: torch.cat([*values]))

    def _sample(self, features: Tensor, masks: Tensor | None, uniform: Tensor) -> tuple[Tensor, Tensor]:
        with torch.no_grad():
            return self._categoricals.sample(self._logits(self._latent("policy_net", features)), masks, uniform)

    def _values(self, features: Tensor) -> Tensor:
        with torch.no_grad():
            return run_layers([self._policy.value_net], self._latent("value_net", features))

    def _latent(self, network: str, features: Tensor) -> Tensor:
        with self._autocast():
            return self._run(getattr(self._policy.mlp_extractor, network), features).float()


def fastest_forward(policy: Any, precision: Precision) -> PolicyForward:
    """The fastest one that gives what the policy's own methods would."""
    stock = MaskableActorCriticPolicy if isinstance(policy, MaskableActorCriticPolicy) else ActorCriticPolicy
    overridden = [name for name in _BYPASSED_METHODS if _function_of(policy, name) is not getattr(stock, name)]
    if overridden or is_hooked(policy):
        if precision != "float32":
            cause = f"its own {overridden[0]}()" if overridden else "a hook"
            raise UsageError(f"precision must be float32 for {type(policy).__name__}, which has {cause}")
        return PolicyForward(policy)
    if precision == "bfloat16" and not has_bfloat16(policy.device):
        warnings.warn(f"This {policy.device.type} has no bfloat16 arithmetic, so float32 is used.", stacklevel=2)
        precision = "float32"
    return (ChunkedForward if ChunkedForward.supports(policy) else DirectForward)(policy, getattr(torch, precision))


def _function_of(owner: object, name: str) -> Any:
    return getattr(getattr(owner, name), "__func__", None)


def has_bfloat16(device: torch.device) -> bool:
    """torch would emulate it, more slowly than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def _categoricals_of(policy: Any) -> Categoricals | None:
    space, module = policy.action_space, type(policy.action_dist).__module__
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) and module.startswith(
        ("stable_baselines3.", "sb3_contrib.")
    ):
        return Categoricals(np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist())
    return None
