"""A policy that no longer learns, with the normalisation and the frame stack that it was trained behind."""

import copy
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy

from rlgym_sb3.agents.policy.module import PolicyModule, PolicyOutput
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

    def module(self) -> PolicyModule:
        return PolicyModule(self.network, self.stages, self.statistics)

    def in_play(self, n_slots: int, rng: np.random.Generator) -> "PolicyRunner":
        return PolicyRunner(self, n_slots, rng)


class PolicyRunner:
    """Plays a policy for `n_slots` cars, and keeps the memory of each. It draws from `rng` alone.

    :param values: Is given the value of each slot's latest decision, if the policy has a critic.
    """

    def __init__(
        self, policy: FrozenPolicy, n_slots: int, rng: np.random.Generator, values: Array | None = None
    ) -> None:
        self._module = policy.module()
        self._n_slots = n_slots
        self._rng = rng if policy.really_samples else None
        self._values = values
        self._memory: dict[str, Array] = {}

    def forget(self, slots: Array) -> None:
        for part in self._memory.values():
            part[slots] = 0

    def act(self, slots: Array, observations: Observations, masks: Array | None) -> Array:
        return self.step(slots, observations, masks).action.numpy()

    def step(self, slots: Array, observations: Observations, masks: Array | None) -> PolicyOutput:
        """As `act`, with all that the policy gives."""
        memory = {name: torch.from_numpy(part[slots]) for name, part in self._memory.items()}
        with torch_threads(1) if len(slots) < _ROWS_WORTH_THREADS else nullcontext():
            output = self._module.decide(observations, masks, memory, self._rng, with_value=self._values is not None)
        for name, part in output.memory.items():
            rows = part.numpy()
            if name not in self._memory:
                self._memory[name] = np.zeros((self._n_slots, *rows.shape[1:]), rows.dtype)
            self._memory[name][slots] = rows
        if self._values is not None and output.value is not None:
            self._values[slots] = output.value.numpy()
        return output
