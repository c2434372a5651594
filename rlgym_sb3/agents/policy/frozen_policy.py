"""A policy that no longer learns, with the normalisation and the frame stack that it was trained behind."""

import copy
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.torch_layers import FlattenExtractor

from rlgym_sb3.agents.policy.preprocessing import Preprocessor
from rlgym_sb3.agents.policy.spec import PolicySpec
from rlgym_sb3.agents.policy.wrappers import PreprocessingStage, Statistics, read_wrappers
from rlgym_sb3.backends.buffers import Array, Observations, map_arrays
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.torch_threads import torch_threads

# Torch shares even one row among its threads, and on a busy machine each layer then waits for a free core.
_ROWS_WORTH_THREADS = 16


@dataclass(frozen=True)
class FrozenPolicy:
    design: PolicySpec
    network: BasePolicy
    stages: Sequence[PreprocessingStage]
    statistics: Statistics
    samples: bool

    @classmethod
    def of(cls, model: BaseAlgorithm) -> "FrozenPolicy":
        """A copy of the model as it is now. It samples if that is how the model plays as it learns."""
        if model.env is None:
            raise UsageError("The model has no env, and so no observations. Load it with env=.")
        design = PolicySpec.of(vars(model))
        network = design.build(model.policy.state_dict())
        return cls(design, network, *read_wrappers(model.env), design.is_trained_on_samples)

    @property
    def is_masked(self) -> bool:
        return self.design.is_masked

    @property
    def really_samples(self) -> bool:
        """Whatever `samples` says, a policy without a distribution has only a best action."""
        return self.samples and hasattr(getattr(self.network, "actor", self.network), "action_dist")

    def check(self, observation_space: spaces.Space[Any]) -> None:
        """Raises whatever goes wrong in one decision."""
        sample = copy.deepcopy(observation_space).sample()
        observations = map_arrays(lambda part: np.zeros_like(part)[None], sample)
        self.in_play(1, np.random.default_rng(0)).act(np.zeros(1, int), observations, None)

    def in_play(self, n_slots: int, rng: np.random.Generator) -> "PolicyRunner":
        return PolicyRunner(self, n_slots, rng)


class PolicyRunner:
    """Remembers the frames and the recurrent state of `n_slots` cars. It draws from `rng` alone."""

    def __init__(self, frozen: FrozenPolicy, n_slots: int, rng: np.random.Generator) -> None:
        self._network: Any = frozen.network
        self._samples = frozen.samples
        self._rng = rng
        self._inputs = Preprocessor(frozen.stages, frozen.statistics, n_slots)
        self._is_plain = _is_plain_categorical(frozen.network)
        self._memory: list[Array] = []
        if isinstance(frozen.network, RecurrentActorCriticPolicy):
            layers, _, size = frozen.network.lstm_hidden_state_shape
            self._memory = list(np.zeros((2, layers, n_slots, size), np.float32))

    def forget(self, slots: Array) -> None:
        self._inputs.forget(slots)
        for part in self._memory:
            part[:, slots] = 0

    def act(self, slots: Array, observations: Observations, masks: Array | None) -> Array:
        with torch_threads(1) if len(slots) < _ROWS_WORTH_THREADS else nullcontext():
            return self._act_on(slots, self._inputs(slots, observations), masks)

    def _act_on(self, slots: Array, inputs: Observations, masks: Array | None) -> Array:
        if self._is_plain:
            return self._choose(inputs, masks)
        if not self._samples:
            return self._predict(slots, inputs, masks)
        # SB3's distributions draw from torch's global stream, which is the learner's.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(self._rng.integers(2**63)))
            if getattr(getattr(self._network, "actor", self._network), "use_sde", False):
                self._network.reset_noise(len(slots))
            return self._predict(slots, inputs, masks)

    def distribution(self, slots: Array, observations: Observations, masks: Array | None) -> Any:
        """In place of `act`, for an on-policy network: SB3's distribution, valid until the network's next use."""
        inputs, _ = self._network.obs_to_tensor(self._inputs(slots, observations))
        if not self._memory:
            return self._network.get_distribution(inputs, **({} if masks is None else {"action_masks": masks}))
        state = tuple(torch.as_tensor(part[:, slots]) for part in self._memory)
        distribution, state = self._network.get_distribution(inputs, state, torch.zeros(len(slots)))
        for part, new in zip(self._memory, state, strict=True):
            part[:, slots] = new.numpy()
        return distribution

    def _predict(self, slots: Array, inputs: Observations, masks: Array | None) -> Array:
        state = tuple(part[:, slots] for part in self._memory) or None
        masking = {} if masks is None else {"action_masks": masks}
        actions, state = self._network.predict(inputs, state, deterministic=not self._samples, **masking)
        for part, new in zip(self._memory, state or (), strict=True):
            part[:, slots] = new
        return np.asarray(actions)

    def _choose(self, inputs: Observations, masks: Array | None) -> Array:
        """The same choice as `predict` makes, in a third of its time."""
        network, features = self._network, torch.as_tensor(inputs, dtype=torch.float32)
        logits: Array = network.action_net(network.mlp_extractor.policy_net(features)).numpy()
        if masks is not None:
            logits = np.where(masks, logits, -np.inf)
        if not self._samples:
            return np.asarray(logits.argmax(axis=1))
        cumulative = np.exp(logits - logits.max(axis=1, keepdims=True)).cumsum(axis=1)
        thresholds = (1 - self._rng.random((len(logits), 1))) * cumulative[:, -1:]
        return np.asarray((cumulative < thresholds).sum(axis=1))


def _is_plain_categorical(network: BasePolicy) -> bool:
    return (
        type(network) in (ActorCriticPolicy, MaskableActorCriticPolicy)
        and type(network.features_extractor) is FlattenExtractor
        and isinstance(network.action_space, spaces.Discrete)
        and isinstance(network.observation_space, spaces.Box)
        and len(network.observation_space.shape) == 1
    )
