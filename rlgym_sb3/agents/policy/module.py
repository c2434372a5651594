"""The one way to run a trained policy, whatever its algorithm.

Agents, opponents, teachers, students and idle learners all call `PolicyModule`, and an ONNX export is its trace.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import compress, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.maskable import distributions as maskable
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from sb3_contrib.common.recurrent.type_aliases import RNNStates
from stable_baselines3.common import distributions
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import FlattenExtractor
from torch import Tensor

from rlgym_sb3.agents.policy.distributions import Categorical, distribution_over
from rlgym_sb3.agents.policy.networks import MaskableMlpPolicy, MlpPolicy
from rlgym_sb3.agents.policy.preprocessing import Memory, Preprocessor
from rlgym_sb3.agents.policy.transfer import upload
from rlgym_sb3.agents.policy.wrappers import PLAIN, PreprocessingStage, Statistics
from rlgym_sb3.backends.buffers import Array, Observations

TensorObservations = Tensor | dict[str, Tensor]

_LSTM_STATES = ("lstm_hidden", "lstm_cell", "critic_hidden", "critic_cell")
_KNOWN_DISTRIBUTIONS = (
    distributions.BernoulliDistribution,
    distributions.CategoricalDistribution,
    distributions.DiagGaussianDistribution,
    distributions.MultiCategoricalDistribution,
    distributions.StateDependentNoiseDistribution,
    maskable.MaskableCategoricalDistribution,
    maskable.MaskableMultiCategoricalDistribution,
)


class PolicyOutput(NamedTuple):
    action: Tensor
    """As the env takes it."""
    parameters: Tensor | None
    """Those of the module's `distribution`, after the temperature and the masks. None without a distribution."""
    value: Tensor | None
    """That of the state, or else that of the action. None unless it was asked for and the policy has a critic."""
    memory: Memory
    """For the next step."""


class PolicyModule(torch.nn.Module):
    """An SB3 policy as a function of observations, masks and memory. It keeps no state, and shares the weights.

    :param stages: With `statistics`, what is done to an observation before the network sees it.
    :param temperature: Below 1, the likelier actions become likelier still.
    """

    def __init__(
        self,
        network: BasePolicy,
        stages: Sequence[PreprocessingStage] = (),
        statistics: Statistics | None = None,
        temperature: float = 1.0,
    ) -> None:
        super().__init__()
        self.network: Any = network
        self.device, self._temperature = network.device, temperature
        self.is_masked = isinstance(network, MaskableActorCriticPolicy)
        self.is_recurrent = isinstance(network, RecurrentActorCriticPolicy)
        self.distribution = distribution_over(actions := network.action_space)
        actor = getattr(network, "actor", network)
        action_dist = getattr(actor, "action_dist", None)
        self.has_distribution = isinstance(action_dist, _KNOWN_DISTRIBUTIONS)
        self._has_tanh = isinstance(action_dist, distributions.SquashedDiagGaussianDistribution) or bool(
            getattr(action_dist, "bijector", None)
        )
        self._plain_layers = _plain_categorical_layers(network)
        self.has_users_code = _chooses_with_users_code(network)
        self._action_shape = (-1, *(actions.shape or ()))
        self._bounds = None
        if isinstance(actions, spaces.Box):
            self._bounds = [torch.tensor(bound, device=self.device) for bound in (actions.low, actions.high)]
        space = network.observation_space
        parts = space.spaces if isinstance(space, spaces.Dict) else {PLAIN: space}
        self._preprocessors = {key: Preprocessor(key, stages, statistics or {}, self.device) for key in parts}
        self._image_shapes = {key: part.shape for key, part in parts.items() if is_image_space(part)}
        is_plain = bool(self._plain_layers) and isinstance(actions, spaces.Discrete) and not self.has_users_code
        self.has_quick_actions = is_plain and not stages and self.device.type == "cpu"

    def forward(
        self,
        observations: TensorObservations,
        masks: Tensor | None,
        memory: Memory,
        noise: Tensor | None = None,
        episode_starts: Tensor | None = None,
        with_value: bool = False,
    ) -> PolicyOutput:
        """Decide for each row.

        :param noise: From `distribution.draw_noise`, to sample the actions. Without it they are the best ones.
        :param episode_starts: Clears an LSTM's memory before these rows. An LSTM can also be given several steps of
            the first row of `memory`, followed by as many of the next, and so on.
        :param with_value: Also run the critic. Keep it the same from step to step, as the critic may have a memory.
        """
        inputs, next_memory = self._preprocess(observations, memory)
        action, parameters, value = None, None, None
        if self._plain_layers:  # Building SB3's distribution would take twice as long as all the rest.
            parameters = inputs.float()
            for layer in self._plain_layers:
                parameters = layer(parameters)
        else:
            network = self.network
            if self.is_recurrent:
                action_dist, value = self._run_lstm(inputs, memory, next_memory, episode_starts, with_value)
            elif hasattr(network, "get_distribution"):
                action_dist = network.get_distribution(inputs)
            else:
                action = network._predict(inputs, deterministic=True)
                action_dist = network.actor.action_dist if self.has_distribution else None
            if self.has_distribution:
                parameters = self.distribution.parameters_of(action_dist)
            elif action is None:
                action = action_dist.mode()
        if parameters is not None:
            parameters = self._as_played(parameters, masks)
            action = self._choose(parameters, noise)
        assert action is not None
        if with_value and value is None:
            value = self._value(inputs, action)
        return PolicyOutput(self._for_env(action), parameters, value, next_memory)

    def decide(
        self,
        observations: Observations,
        masks: Array | None,
        memory: Mapping[str, Tensor | Array],
        rng: np.random.Generator | None,
        episode_starts: Tensor | None = None,
        with_value: bool = False,
    ) -> PolicyOutput:
        """Call the module on an env's arrays. With `rng` the actions are sampled, from that generator alone."""
        parts = observations if isinstance(observations, dict) else {PLAIN: observations}
        n_rows = len(next(iter(parts.values())))
        given: list[Any] = [
            None if masks is None else np.asarray(masks, bool).reshape(n_rows, -1),
            None if rng is None else self.distribution.draw_noise(n_rows, rng),
            *parts.values(),
            *memory.values(),
        ]
        is_array = [not (part is None or isinstance(part, Tensor)) for part in given]
        uploaded = iter(upload(list(compress(given, is_array)), self.device))
        allowed, noise, *rest = [next(uploaded) if flag else part for part, flag in zip(given, is_array, strict=True)]
        tensors = dict(zip(parts, rest, strict=False)) if isinstance(observations, dict) else rest[0]
        remembered = dict(zip(memory, rest[len(parts) :], strict=True))
        output = self.forward(tensors, allowed, remembered, noise, episode_starts, with_value)
        if self.has_users_code:
            return output._replace(action=self._predict(tensors, masks, remembered, rng, episode_starts, n_rows))
        return output

    def quick_actions(self, observations: Array, masks: Array | None, rng: np.random.Generator | None) -> Array:
        """The actions of `decide`, where `has_quick_actions`. For a few rows, each call of torch's is what counts."""
        assert isinstance(self.distribution, Categorical)
        logits = torch.from_numpy(np.array(observations, np.float32, order="C"))
        for layer in self._plain_layers:
            logits = layer(logits)
        allowed = None if masks is None else torch.from_numpy(np.array(masks, bool).reshape(logits.shape))
        noise = None if rng is None else self.distribution.draw_noise(len(observations), rng)
        return self.distribution.choices(self._as_played(logits, allowed), noise)

    def sample(self, parameters: Tensor, noise: Tensor) -> Tensor:
        """The actions that `noise` picks, as the env takes them."""
        return self._for_env(self._choose(parameters, noise))

    def as_tensors(self, arrays: Observations) -> Any:
        """A copy on the network's device, as an env may write over what it has returned."""
        if isinstance(arrays, dict):
            return {key: self.as_tensors(array) for key, array in arrays.items()}
        return torch.from_numpy(np.array(arrays, order="C")).to(self.device)

    def blank_memory(self, n_rows: int) -> Memory:
        """The states of the actor's and the critic's LSTMs at the start of an episode."""
        if not self.is_recurrent:
            return {}
        layers, _, size = self.network.lstm_hidden_state_shape
        return {name: torch.zeros(n_rows, layers, size, device=self.device) for name in _LSTM_STATES}

    def _preprocess(self, observations: TensorObservations, memory: Memory) -> tuple[Any, Memory]:
        parts = observations if isinstance(observations, dict) else {PLAIN: observations}
        next_memory: Memory = {}
        inputs = {key: preprocess(parts[key], memory, next_memory) for key, preprocess in self._preprocessors.items()}
        for key, shape in self._image_shapes.items():
            if inputs[key].shape[1:] != shape:  # SB3's `predict` takes an image with its channels last, too.
                inputs[key] = inputs[key].permute(0, 3, 1, 2)
        return inputs.get(PLAIN, inputs), next_memory

    def _run_lstm(
        self, inputs: Any, memory: Memory, next_memory: Memory, starts: Tensor | None, with_value: bool
    ) -> tuple[Any, Tensor | None]:
        """SB3's distribution and the value. Also adds the new states to `next_memory`."""
        first = next(iter(inputs.values())) if isinstance(inputs, dict) else inputs
        starts = torch.zeros(first.shape[0], device=self.device) if starts is None else starts.float()
        before = lstm_states_in(memory if _LSTM_STATES[0] in memory else self.blank_memory(len(first)))
        if with_value:
            _, value, _, after = self.network(inputs, before, starts, deterministic=True)
            next_memory |= memory_of(*after.pi, *after.vf)
            return self.network.action_dist, value.flatten()
        action_dist, after = self.network.get_distribution(inputs, before.pi, starts)
        next_memory |= memory_of(*after)
        return action_dist, None

    def _as_played(self, parameters: Tensor, masks: Tensor | None) -> Tensor:
        if self._temperature != 1:
            parameters = self.distribution.at_temperature(parameters, self._temperature)
        return parameters if masks is None else self.distribution.masked(parameters, masks)

    def _choose(self, parameters: Tensor, noise: Tensor | None) -> Tensor:
        action = self.distribution.mode(parameters) if noise is None else self.distribution.sample(parameters, noise)
        return action.tanh() if self._has_tanh else action

    def _for_env(self, action: Tensor) -> Tensor:
        action = action.reshape(self._action_shape)
        if self._bounds is None:
            return action
        low, high = self._bounds
        return low + (action + 1) / 2 * (high - low) if self.network.squash_output else action.max(low).min(high)

    def _value(self, inputs: Any, action: Tensor) -> Tensor | None:
        """The mean of however many quantiles or estimates the critic gives."""
        network = self.network
        if hasattr(network, "predict_values"):
            estimates = network.predict_values(inputs)
        elif q_network := getattr(network, "q_net", None) or getattr(network, "quantile_net", None):
            estimates = q_network(inputs)[torch.arange(len(action)), ..., action]
        elif hasattr(network, "critic"):
            estimates = network.critic(inputs, action)
        else:
            return None
        joined: Tensor = torch.cat(estimates, dim=1) if isinstance(estimates, tuple) else estimates
        return joined.reshape(len(action), -1).mean(dim=1)

    def _predict(
        self,
        observations: TensorObservations,
        masks: Array | None,
        memory: Memory,
        rng: np.random.Generator | None,
        starts: Tensor | None,
        n_rows: int,
    ) -> Tensor:
        """The actions of the policy's `predict`, which a trace cannot hold."""
        network, inputs = self.network, self._preprocess(observations, memory)[0]
        arrays = {key: _numpy(part) for key, part in inputs.items()} if isinstance(inputs, dict) else _numpy(inputs)
        state = tuple(map(_numpy, lstm_states_in(memory).pi)) or None
        masking = {} if masks is None else {"action_masks": masks}
        # SB3's distributions draw from torch's global stream, which is the learner's.
        with torch.random.fork_rng(devices=[]):
            if rng is not None:
                torch.default_generator.manual_seed(int(rng.integers(2**63)))
                if getattr(getattr(network, "actor", network), "use_sde", False):
                    network.reset_noise(n_rows)
            episode_start = None if starts is None else _numpy(starts)
            return torch.as_tensor(network.predict(arrays, state, episode_start, rng is None, **masking)[0])


def memory_of(*states: Tensor) -> Memory:
    """From sb3-contrib's hidden and cell states: the actor's, and then any of the critic's."""
    return {name: state.transpose(0, 1) for name, state in zip(_LSTM_STATES, states, strict=False)}


def lstm_states_in(memory: Memory) -> RNNStates:
    """The reverse of `memory_of`."""
    states = tuple(memory[name].transpose(0, 1).contiguous() for name in _LSTM_STATES if name in memory)
    return RNNStates(states[:2], states[2:])


def _numpy(tensor: Tensor) -> Array:
    return tensor.cpu().numpy()


def _plain_categorical_layers(network: Any) -> list[Callable[[Tensor], Tensor]]:
    """The layers from a flat observation to the logits, or none if the policy has more to it than those."""
    is_plain = (
        type(network) in (ActorCriticPolicy, MaskableActorCriticPolicy, MlpPolicy, MaskableMlpPolicy)
        and type(network.features_extractor) is FlattenExtractor
        and isinstance(network.action_space, spaces.Discrete | spaces.MultiDiscrete)
        and isinstance(network.observation_space, spaces.Box)
        and len(network.observation_space.shape) == 1
    )
    if not is_plain:
        return []
    hidden = [*getattr(network.mlp_extractor, "shared_net", ()), *network.mlp_extractor.policy_net]
    # For a few rows, looking for a hidden layer's hooks takes as long as running it.
    layers: list[Callable[[Tensor], Tensor]] = [layer.forward for layer in hidden]
    for index, pair in enumerate(pairwise(hidden), 1):
        if tuple(map(type, pair)) == (torch.nn.Linear, torch.nn.ReLU):
            layers[index] = torch.relu_  # Nothing else needs the linear layer's output.
    return [*layers, network.action_net]


def _chooses_with_users_code(network: BasePolicy) -> bool:
    """Whether anything but SB3's code lies between the network's output and the action."""
    actor: Any = getattr(network, "actor", network)
    code: list[Any] = [network.predict, network._predict]
    if actor is not network:
        code.append(actor.forward)
    if hasattr(actor, "action_dist"):
        code.append(type(actor.action_dist))
    return not all(piece.__module__.startswith(("stable_baselines3.", "sb3_contrib.")) for piece in code)
