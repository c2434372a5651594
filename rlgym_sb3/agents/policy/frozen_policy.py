"""A policy that no longer learns, with the normalisation and the frame stack that it was trained behind."""

import copy
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy

from rlgym_sb3.agents.policy.layers import EntityAttention
from rlgym_sb3.agents.policy.module import PolicyModule, PolicyOutput
from rlgym_sb3.agents.policy.spec import PolicySpec
from rlgym_sb3.agents.policy.transfer import download
from rlgym_sb3.agents.policy.weight_average import playing_weights
from rlgym_sb3.agents.policy.wrappers import PreprocessingStage, Statistics, read_wrappers
from rlgym_sb3.backends.buffers import Array, Observations, map_arrays
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.temperature import checked_temperature
from rlgym_sb3.common.torch_threads import torch_threads

# Rows times weights. Torch would share even one row among its threads: each layer then waits for a free core, and
# afterwards the threads spin on the cores that the matches need.
_WORK_WORTH_THREADS = 40_000_000
_ROWS_OF_IMAGES_OR_ENTITIES_WORTH_THREADS = 16


@dataclass(frozen=True)
class FrozenPolicy:
    design: PolicySpec
    network: BasePolicy
    stages: Sequence[PreprocessingStage]
    statistics: Statistics
    samples: bool
    temperature: float = 1.0
    device: torch.device = field(default=torch.device("cpu"), kw_only=True)
    """Where it plays. `network` stays on the CPU, to be saved and exported."""

    @classmethod
    def of(cls, model: BaseAlgorithm) -> "FrozenPolicy":
        """A copy of the model as it is now, with its weights' average if it keeps one.

        It samples if that is how the model plays as it learns.
        """
        if model.env is None:
            raise UsageError("The model has no env, and so no observations. Load it with env=.")
        design = PolicySpec.of(vars(model))
        states = getattr(getattr(model.policy, "optimizer", None), "state", {}).values()
        network = design.build(playing_weights(model.policy.state_dict(), states))
        return cls(design, network, *read_wrappers(model.env), design.is_trained_on_samples)

    @property
    def is_masked(self) -> bool:
        return self.design.is_masked

    @property
    def really_samples(self) -> bool:
        """Whatever `samples` says, a policy without a distribution has only a best action."""
        return self.samples and hasattr(getattr(self.network, "actor", self.network), "action_dist")

    def at_temperature_of(self, model: Mapping[str, Any]) -> "FrozenPolicy":
        """That among a model's attributes, unless a user's own code chooses the actions."""
        temperature = checked_temperature(model.get("play_temperature", 1.0))
        return self if temperature == 1 or self.module().has_users_code else replace(self, temperature=temperature)

    def check(self, observation_space: spaces.Space[Any]) -> None:
        """Raises whatever goes wrong in one decision."""
        sample = copy.deepcopy(observation_space).sample()
        observations = map_arrays(lambda part: np.zeros_like(part)[None], sample)
        self.in_play(1, np.random.default_rng(0)).act(np.zeros(1, int), observations, None)

    def to(self, device: torch.device, observation_space: spaces.Space[Any]) -> "FrozenPolicy":
        """The same policy, playing on that device if it can do so with the same draws."""
        # A user's own way to choose an action would draw from the device's generator.
        if device == self.device or self.module().has_users_code:
            return self
        moved = replace(self, device=device)
        try:
            moved.check(observation_space)
        except (RuntimeError, TypeError):  # A user's layer may be bound to the CPU, and Apple's GPUs lack float64.
            return self
        return moved

    def module(self) -> PolicyModule:
        return PolicyModule(self.network, self.stages, self.statistics, self.temperature)

    def in_play(self, n_slots: int, rng: np.random.Generator) -> "PolicyRunner":
        return PolicyRunner(self, n_slots, rng)


class PolicyRunner:
    """Plays a policy for `n_slots` cars, and keeps the memory of each. It draws from `rng` alone.

    :param values: Is given the value of each slot's latest decision, if the policy has a critic.
    """

    def __init__(
        self, policy: FrozenPolicy, n_slots: int, rng: np.random.Generator, values: Array | None = None
    ) -> None:
        self._n_slots = n_slots
        self._rng = rng if policy.really_samples else None
        self._values = values
        self._memory: dict[str, Array] = {}
        self._play(policy)

    def move_to(self, device: torch.device, observation_space: spaces.Space[Any]) -> None:
        """Go on with the same memory, on that device if the policy can play there."""
        if (moved := self._policy.to(device, observation_space)) is not self._policy:
            self._play(moved)

    def forget(self, slots: Array) -> None:
        for part in self._memory.values():
            part[slots] = 0

    def act(self, slots: Array, observations: Observations, masks: Array | None) -> Array:
        if self._module.has_quick_actions and self._values is None and not isinstance(observations, dict):
            with self._threads_for(slots):
                return self._module.quick_actions(observations, masks, self._rng)
        return self.step(slots, observations, masks).action.numpy()

    def step(self, slots: Array, observations: Observations, masks: Array | None) -> PolicyOutput:
        """As `act`, with all that the policy gives. Only the parameters are left on its device."""
        memory = {name: part[slots] for name, part in self._memory.items()}
        with self._threads_for(slots):
            output = self._module.decide(observations, masks, memory, self._rng, with_value=self._values is not None)
        if not self._is_on_cpu:
            output = _downloaded(output)
        for name, part in output.memory.items():
            rows = part.numpy()
            if name not in self._memory:
                self._memory[name] = np.zeros((self._n_slots, *rows.shape[1:]), rows.dtype)
            self._memory[name][slots] = rows
        if self._values is not None and output.value is not None:
            self._values[slots] = output.value.numpy()
        return output

    def _play(self, policy: FrozenPolicy) -> None:
        self._policy, self._is_on_cpu = policy, policy.device.type == "cpu"
        network = policy.network if self._is_on_cpu else copy.deepcopy(policy.network).to(policy.device)
        self._module = PolicyModule(network, policy.stages, policy.statistics, policy.temperature)
        self._rows_worth_threads = _rows_worth_threads(network) if self._is_on_cpu else 0

    def _threads_for(self, slots: Array) -> AbstractContextManager[None]:
        has_too_many = len(slots) < self._rows_worth_threads and torch.get_num_threads() > 1
        return torch_threads(1) if has_too_many else nullcontext()


def _rows_worth_threads(network: BasePolicy) -> float:
    """Convolutions and attention use each weight many times for one row."""
    if any(isinstance(layer, torch.nn.Conv2d | EntityAttention) for layer in network.modules()):
        return _ROWS_OF_IMAGES_OR_ENTITIES_WORTH_THREADS
    return _WORK_WORTH_THREADS / max(1, sum(weights.numel() for weights in network.parameters()))


def _downloaded(output: PolicyOutput) -> PolicyOutput:
    values = [] if output.value is None else [output.value]
    action, *rest = download([output.action, *output.memory.values(), *values])
    memory = dict(zip(output.memory, rest, strict=False))
    return PolicyOutput(action, output.parameters, rest[-1] if values else None, memory)
