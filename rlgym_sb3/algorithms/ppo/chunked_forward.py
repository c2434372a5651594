"""Passes that take a batch through the networks a piece at a time, on a crew of threads."""

import math
from typing import Any

import torch
from stable_baselines3.common.torch_layers import FlattenExtractor, MlpExtractor
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import Tensor, nn

from rlgym_sb3.algorithms.ppo.categorical import Categoricals
from rlgym_sb3.algorithms.ppo.dense import is_hooked, run_layers
from rlgym_sb3.algorithms.ppo.forward import Decision, DirectForward, Division, choices_of
from rlgym_sb3.algorithms.ppo.thread_pool import thread_pool, thread_pool_size
from rlgym_sb3.backends.buffers import Array

# These treat each sample by itself, and keep no state.
_PLAIN_LAYERS = (
    *(FlattenExtractor, MlpExtractor, nn.Sequential, nn.Flatten, nn.Linear, nn.LayerNorm),
    *(nn.ReLU, nn.Tanh, nn.LeakyReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Mish),
)
# A layer's outputs for one piece of a batch then stay in the processor's cache.
_OUTPUTS_IN_CACHE = 1 << 19
_LEAST_PIECE = 1024
# Samples times weights that take as long as the Python of one piece.
_WORTH_A_THREAD = 1 << 23


class ChunkedForward(DirectForward):
    """For plain layers and discrete actions on a CPU, where no division of a batch can change the result."""

    _choices: Categoricals

    @staticmethod
    def suit(policy: Any) -> bool:
        layers = [own for own in policy.modules() if own is not policy]
        is_plain = all(type(own) in _PLAIN_LAYERS and not is_hooked(own) for own in layers)
        # A hook on a gradient would see each piece's, and not the batch's.
        is_watched = any(own._backward_hooks or own._post_accumulate_grad_hooks for own in policy.parameters())
        return is_plain and not is_watched and policy.device.type == "cpu" and choices_of(policy) is not None

    def __init__(self, policy: Any, dtype: torch.dtype) -> None:
        super().__init__(policy, dtype)
        widest = max(own.out_features for own in policy.modules() if isinstance(own, nn.Linear))
        self._best_piece = max(_LEAST_PIECE, _OUTPUTS_IN_CACHE // widest)
        self._n_weights = sum(own.numel() for own in policy.parameters())

    def divide(self, count: int, most_at_once: int | None) -> Division:
        threads, most = thread_pool_size(), most_at_once or math.inf
        # The arithmetic is shared between the threads and the Python is not, so the best number is a square root.
        busy = min(threads, int(math.sqrt(min(count, most) * self._n_weights / _WORTH_A_THREAD)))
        if busy < 2 or most < threads:
            return Division(math.ceil(count / min(most, self._best_piece * threads)))
        # Any of the threads may take a piece, and each should get as many.
        piece = min(self._best_piece, most // threads) if count > most else self._best_piece
        return Division(min(count, math.ceil(count / piece / busy) * busy), is_for_thread_pool=True)

    def act(self, observations: PyTorchObs, masks: Array | None) -> Decision:
        """The critic is left to work while the env steps, so it fills the gaps in which a core would wait."""
        assert isinstance(observations, Tensor)
        n_pieces, is_for_thread_pool = self.divide(len(observations), None)
        if not is_for_thread_pool:
            return super().act(observations, masks)
        features = self._policy.extract_features(observations)
        for_actor, for_critic = (features, features) if self._policy.share_features_extractor else features
        allowed = [None] * n_pieces if masks is None else torch.as_tensor(masks).tensor_split(n_pieces)
        luck = self._choices.luck(len(observations)).tensor_split(n_pieces)
        draws = thread_pool().map(self._draw, for_actor.tensor_split(n_pieces), allowed, luck)
        values = thread_pool().map(self._values, for_critic.tensor_split(n_pieces))
        actions, log_probs = map(torch.cat, zip(*draws, strict=True))
        return Decision(actions.reshape(-1, *self._policy.action_space.shape), log_probs, lambda: torch.cat([*values]))

    def _draw(self, features: Tensor, masks: Tensor | None, luck: Tensor) -> tuple[Tensor, Tensor]:
        with torch.no_grad():
            return self._choices.draw(self._logits(self._latent("policy_net", features)), masks, luck)

    def _values(self, features: Tensor) -> Tensor:
        with torch.no_grad():
            return run_layers([self._policy.value_net], self._latent("value_net", features))

    def _latent(self, network: str, features: Tensor) -> Tensor:
        with self._in_own_precision():
            return self._through(getattr(self._policy.mlp_extractor, network), features).float()
