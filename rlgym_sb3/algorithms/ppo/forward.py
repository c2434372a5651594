"""The two forward passes that PPO makes through a policy: choosing actions, and evaluating those that were taken.

Each class here is faster than the one before it, and fits fewer policies. `fastest_forward` chooses among them.
"""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor, MlpExtractor
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import Tensor, nn

from rlgym_sb3.agents.policy.distributions import distribution_over
from rlgym_sb3.agents.policy.networks import TrunkAndHeads
from rlgym_sb3.algorithms.ppo.categorical import Categoricals
from rlgym_sb3.algorithms.ppo.cuda_graphs import can_capture
from rlgym_sb3.algorithms.ppo.dense import linear_layers_in_onednn, run_layers
from rlgym_sb3.algorithms.ppo.minibatches import Samples
from rlgym_sb3.algorithms.ppo.precision import Precision, precision_on
from rlgym_sb3.algorithms.ppo.splitting import obstacle_to_splitting
from rlgym_sb3.algorithms.ppo.thread_pool import thread_pool, thread_pool_size
from rlgym_sb3.algorithms.ppo.torch_internals import has_gradient_hook, is_hooked
from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.torch_threads import torch_threads

_BYPASSED_METHODS = ("forward", "evaluate_actions", "_get_action_dist_from_latent", "extract_features")
# A layer's outputs for one chunk of a batch then stay in the processor's cache.
_OUTPUTS_IN_CACHE = 1 << 19
_LEAST_CHUNK_SIZE = 1024
# Samples times weights that take as long as the Python of one chunk.
_WORTH_A_THREAD = 1 << 23
_WEIGHTS_AS_SLOW_AS_PHYSICS = 500_000


class PolicyOutputs(NamedTuple):
    actions: Tensor
    log_probs: Tensor
    wait_for_values: Callable[[], Tensor]


class Evaluation(NamedTuple):
    values: Tensor
    log_probs: Tensor
    entropies: Tensor | None
    teacher_loss: Tensor | None = None
    """The sum over the samples, if they have a teacher's advice."""


class Chunking(NamedTuple):
    """How a batch is split."""

    n_chunks: int
    is_parallel: bool = False


class PolicyForward:
    """Calls the policy's own methods, which suits any policy.

    :param precision: One that the policy's device has.
    :param slow_path_reason: What keeps the policy from the fastest class that its device has.
    """

    has_valid_actions = False
    """Whether they are sure to be in the action space."""
    is_overlapped = False
    """Whether the physics runs while it acts."""

    def __init__(self, policy: Any, precision: Precision, slow_path_reason: str | None = None) -> None:
        self._policy, self.device, self.precision = policy, policy.device, precision
        self.slow_path_reason = slow_path_reason

    def graph_fingerprint(self) -> Any:
        """All that a CUDA graph of a pass would record as constants. None if there can be no such graph."""
        return None

    def empty_noise(self, rows: int) -> Tensor | None:
        """On a GPU, room for exponentially distributed numbers, if `act` draws by them."""
        return None

    def chunking(self, count: int, micro_batch_size: int | None) -> Chunking:
        return Chunking(math.ceil(count / (micro_batch_size or count)))

    def act(self, observations: PyTorchObs, masks: Array | None, noise: Tensor | None = None) -> PolicyOutputs:
        keywords = {} if masks is None else {"action_masks": masks}
        actions, values, log_probs = self._policy(observations, **keywords)
        return PolicyOutputs(actions, log_probs, lambda: values)

    def evaluate(self, samples: Samples) -> Evaluation:
        observations, actions, masks = samples.observations, samples.actions, samples.action_masks
        if isinstance(self._policy.action_space, spaces.Discrete):
            actions = actions.long().flatten()
        keywords = {} if masks is None else {"action_masks": masks.float()}  # As sb3-contrib's buffers hold them.
        values, log_probs, entropies = self._policy.evaluate_actions(observations, actions, **keywords)
        if samples.advice is None:
            return Evaluation(values, log_probs, entropies)
        distribution = self._policy.get_distribution(observations, **keywords)
        return Evaluation(values, log_probs, entropies, self._teacher_loss(samples, distribution))

    def _teacher_loss(self, samples: Samples, student: Any) -> Tensor | None:
        """:param student: One of SB3's distributions, or the logits before the masks."""
        if samples.advice is None:
            return None
        family = distribution_over(self._policy.action_space)
        parameters = student if isinstance(student, Tensor) else family.parameters_of(student)
        if samples.action_masks is not None:
            parameters = family.masked(parameters, samples.action_masks.reshape(parameters.shape))
        return family.loss(samples.advice, parameters) * len(parameters)


class DirectForward(PolicyForward):
    """Does what SB3's methods do, with the policy's own modules. The last layers are always in float32."""

    def __init__(self, policy: Any, precision: Precision, slow_path_reason: str | None = None) -> None:
        super().__init__(policy, precision, slow_path_reason)
        self._dtype = torch.bfloat16 if precision == "bfloat16" else torch.float32
        self._categoricals = _categoricals_of(policy)
        self.has_valid_actions = self._categoricals is not None and not np.any(policy.action_space.start)
        networks = policy.mlp_extractor
        self._has_heads = type(networks) in (MlpExtractor, TrunkAndHeads) and not is_hooked(networks)
        self._actor_layers = _layers_of(networks.policy_net) if self._has_heads else []
        self._critic_layers = _layers_of(networks.value_net) if self._has_heads else []
        self._shared_layers = _layers_of(networks.shared_net) if type(networks) is TrunkAndHeads else []
        extractors = policy.features_extractor, policy.pi_features_extractor, policy.vf_features_extractor
        self._extractors_have_weights = any(list(extractor.parameters()) for extractor in extractors)
        space = policy.observation_space
        self._takes_vectors = (
            all(type(each) is FlattenExtractor and not any(map(is_hooked, each.modules())) for each in extractors)
            and isinstance(space, spaces.Box)
            and len(space.shape) == 1
        )
        """Whether the features are the observations themselves."""

    def graph_fingerprint(self) -> Any:
        policy = self._policy
        layers, tensors = list(policy.modules())[1:], [*policy.parameters(), *policy.buffers()]
        space = policy.observation_space
        # SB3's one-hot observations may wait for the GPU, and its own distributions do, to check their values.
        is_real = all(isinstance(part, spaces.Box) for part in getattr(space, "spaces", {"": space}).values())
        if self.device.type != "cuda" or self._categoricals is None or not is_real:
            return None
        if not can_capture(layers) or any(map(is_hooked, layers)) or any(map(has_gradient_hook, tensors)):
            return None
        # With its storage, so that a graph never reads freed memory, even if a callback replaces a weight's `data`.
        return self.precision, layers, [(each.untyped_storage(), each.data_ptr(), each.shape) for each in tensors]

    def empty_noise(self, rows: int) -> Tensor | None:
        return self._categoricals.empty_noise(rows, self.device) if self._categoricals else None

    def act(self, observations: PyTorchObs, masks: Array | None, noise: Tensor | None = None) -> PolicyOutputs:
        latent, values = self._latent_and_values(observations)
        allowed = None if masks is None else torch.as_tensor(masks, device=latent.device)
        if self._categoricals is None:
            distribution = self._distribution(latent, allowed)
            actions = distribution.get_actions()
            log_probs = distribution.log_prob(actions)
        else:
            noise = self._categoricals.uniform_noise(len(latent)) if noise is None else noise
            actions, log_probs = self._categoricals.sample(self._logits(latent), allowed, noise)
        return PolicyOutputs(actions.reshape(-1, *self._policy.action_space.shape), log_probs, lambda: values)

    def evaluate(self, samples: Samples) -> Evaluation:
        latent, values = self._latent_and_values(samples.observations)
        actions, masks = samples.actions, samples.action_masks
        if self._categoricals is not None:
            log_probs, entropies = self._categoricals.log_prob_and_entropy(
                logits := self._logits(latent), masks, actions
            )
            return Evaluation(values, log_probs, entropies, self._teacher_loss(samples, logits))
        if isinstance(self._policy.action_space, spaces.Discrete):
            actions = actions.long().flatten()
        distribution = self._distribution(latent, masks)
        log_probs, entropies = distribution.log_prob(actions), distribution.entropy()
        return Evaluation(values, log_probs, entropies, self._teacher_loss(samples, distribution))

    def _latent_and_values(self, observations: PyTorchObs) -> tuple[Tensor, Tensor]:
        actor_features, critic_features = self._trunk(observations)
        return self._head(self._actor_layers, actor_features), self._values(critic_features)

    def _trunk(self, observations: PyTorchObs) -> tuple[Tensor, Tensor]:
        """The inputs of the actor's own layers and of the critic's. Of a user's `mlp_extractor`, all is trunk."""
        if self._takes_vectors and self._has_heads and isinstance(observations, Tensor):
            return (shared := self._run(self._shared_layers, observations.float())), shared
        policy, networks = self._policy, self._policy.mlp_extractor
        with self._autocast():
            with linear_layers_in_onednn(self._extractors_have_weights or not self._has_heads):
                features = policy.extract_features(observations)
                if not self._has_heads:
                    if policy.share_features_extractor:
                        return cast(tuple[Tensor, Tensor], networks(features))
                    return networks.forward_actor(features[0]), networks.forward_critic(features[1])
            if policy.share_features_extractor:
                return (shared := self._run(self._shared_layers, features)), shared
            return self._run(self._shared_layers, features[0]), self._run(self._shared_layers, features[1])

    def _head(self, layers: list[nn.Module], features: Tensor) -> Tensor:
        return self._run(layers, features).float()

    def _run(self, layers: list[nn.Module], features: Tensor) -> Tensor:
        if not layers:
            return features
        with self._autocast():
            return run_layers(layers, features.to(self._dtype))

    def _values(self, features: Tensor) -> Tensor:
        values: Tensor = self._policy.value_net(self._head(self._critic_layers, features))
        return values

    def _logits(self, latent: Tensor) -> Tensor:
        return run_layers([self._policy.action_net], latent)

    def _autocast(self) -> AbstractContextManager[Any]:
        if self._dtype == torch.float32:
            return nullcontext()
        return torch.autocast(self.device.type, self._dtype, cache_enabled=False)  # A graph cannot use the cache.

    def _distribution(self, latent: Tensor, masks: Tensor | None) -> Any:
        distribution = self._policy._get_action_dist_from_latent(latent)
        if masks is not None:
            distribution.apply_masking(masks)
        return distribution


class ChunkedForward(DirectForward):
    """Takes a batch through the networks a chunk at a time, on the thread pool.

    It is for discrete actions on a CPU, and for layers with which splitting a batch cannot change the result.
    """

    _categoricals: Categoricals

    def __init__(self, policy: Any, precision: Precision) -> None:
        super().__init__(policy, precision)
        widest = max((layer.out_features for layer in policy.modules() if isinstance(layer, nn.Linear)), default=1)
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

    def act(self, observations: PyTorchObs, masks: Array | None, noise: Tensor | None = None) -> PolicyOutputs:
        """The critic is left to work while the env steps, so it fills the gaps in which a core would wait."""
        n_rows = (next(iter(observations.values())) if isinstance(observations, dict) else observations).shape[0]
        n_chunks, is_parallel = self.chunking(n_rows, None)
        if is_parallel and self.is_overlapped:  # The cores are shared with the physics, by the work that each has.
            share = self._n_weights / (self._n_weights + _WEIGHTS_AS_SLOW_AS_PHYSICS)
            n_chunks = min(n_chunks, math.ceil(share * thread_pool_size()))
            is_parallel = n_chunks > 1
        if not is_parallel:
            with torch_threads(1):  # Or each operation would wait for a core that the matches have.
                return super().act(observations, masks)
        allowed = [None] * n_chunks if masks is None else torch.as_tensor(masks).tensor_split(n_chunks)
        uniform, pool = self._categoricals.uniform_noise(n_rows).tensor_split(n_chunks), thread_pool()
        chunks = pool.map(partial(self._act_on_chunk, pool), _split(observations, n_chunks), allowed, uniform)
        actions, log_probs, values = zip(*chunks, strict=True)
        return PolicyOutputs(
            torch.cat(actions).reshape(-1, *self._policy.action_space.shape),
            torch.cat(log_probs),
            lambda: torch.cat([chunk.result() for chunk in values]),
        )

    @torch.no_grad()
    def _act_on_chunk(
        self, pool: Executor, observations: PyTorchObs, masks: Tensor | None, uniform: Tensor
    ) -> tuple[Tensor, Tensor, Future[Tensor]]:
        actor_features, critic_features = self._trunk(observations)
        logits = self._logits(self._head(self._actor_layers, actor_features))
        actions, log_probs = self._categoricals.sample(logits, masks, uniform)
        return actions, log_probs, pool.submit(self._values_without_gradients, critic_features)

    @torch.no_grad()
    def _values_without_gradients(self, features: Tensor) -> Tensor:
        return self._values(features)


def fastest_forward(policy: Any, precision: Precision) -> PolicyForward:
    """The fastest one that gives what the policy's own methods would."""
    stock = MaskableActorCriticPolicy if isinstance(policy, MaskableActorCriticPolicy) else ActorCriticPolicy
    overridden = [name for name in _BYPASSED_METHODS if _function_of(policy, name) is not getattr(stock, name)]
    if overridden or is_hooked(policy):
        cause = f"its own {overridden[0]}()" if overridden else "a hook"
        if precision == "bfloat16":
            raise UsageError(f"precision cannot be bfloat16 for {type(policy).__name__}, which has {cause}")
        return PolicyForward(policy, precision_on(policy.device, precision), f"the policy has {cause}")
    precision = precision_on(policy.device, precision)
    if _categoricals_of(policy) is None:
        return DirectForward(policy, precision, "its actions do not come from SB3's categorical distributions")
    if policy.device.type != "cpu":
        forward = DirectForward(policy, precision)
        if policy.device.type == "cuda" and forward.graph_fingerprint() is None:
            forward.slow_path_reason = "CUDA graphs need Box observations, and stock layers without hooks or dropout"
        return forward
    obstacle = obstacle_to_splitting(policy)
    return DirectForward(policy, precision, obstacle) if obstacle else ChunkedForward(policy, precision)


def _layers_of(network: nn.Module) -> list[nn.Module]:
    return list(network) if type(network) is nn.Sequential and not is_hooked(network) else [network]


def _split(observations: PyTorchObs, n_chunks: int) -> Sequence[PyTorchObs]:
    if isinstance(observations, Tensor):
        return observations.tensor_split(n_chunks)
    chunks = zip(*(part.tensor_split(n_chunks) for part in observations.values()), strict=True)
    return [dict(zip(observations, chunk, strict=True)) for chunk in chunks]


def _function_of(owner: object, name: str) -> Any:
    return getattr(getattr(owner, name), "__func__", None)


def _categoricals_of(policy: Any) -> Categoricals | None:
    space, module = policy.action_space, type(policy.action_dist).__module__
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) and module.startswith(
        ("stable_baselines3.", "sb3_contrib.")
    ):
        return Categoricals(np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist())
    return None
