"""Traces an agent's policy, with its normalisation, frame stack and recurrent state, as one ONNX graph."""

import dataclasses
import io
import json
import warnings
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import onnx
import torch
from gymnasium import spaces
from torch import Tensor

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.policy.distributions import Categorical
from rlgym_sb3.agents.policy.preprocessing import name_with_key
from rlgym_sb3.agents.policy.wrappers import PLAIN
from rlgym_sb3.agents.runtime.onnx_policy import MASK, NEXT, NOISE, OnnxPolicy
from rlgym_sb3.backends.buffers import Array, Observations
from rlgym_sb3.backends.spaces import bounds_of, mask_size
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.tools.exporters.onnx_reflection import SIDE_INPUTS, Reflection, unreflected_side

_OPSET = 17
_ROWS_TRACED, _ROWS_CHECKED = 2, 3
_STEPS_CHECKED = 24
# Where two actions all but tie, rounding may pick either.
_LEAST_SHARE_ALIKE = 0.9


def standalone_graph(agent: Agent) -> bytes:
    """The content of an .onnx file for another program, whose action parser knows nothing of any symmetry."""
    reflection = Reflection.of(agent)
    model = onnx.load_from_string(_export(_Graph(agent, reflection, takes_noise=False), "the graph"))
    facts = {"algo": agent.algo, "steps": agent.steps, "samples": agent.policy.really_samples}
    if game := agent.training_spec.game:
        facts |= {"tick_skip": game.tick_skip, "action_delay": game.action_delay, "symmetric": reflection is not None}
    onnx.helper.set_model_props(model, {key: json.dumps(fact) for key, fact in facts.items()})
    content: bytes = model.SerializeToString()
    return content


def bot_graph(agent: Agent) -> bytes:
    """The graph of an RLBot bot. If the policy has a distribution, it also takes noise and gives a `sampled_action`."""
    return _export(_Graph(agent, None, takes_noise=True), "the bot")


def observation_inputs(observations: Any) -> dict[str, tuple[str, Any]]:
    """The key and the value of each part of an observation or of its space, by the name of the graph's input."""
    parts = observations if isinstance(observations, dict | spaces.Dict) else {PLAIN: observations}
    return {name_with_key("observation", key): (key, part) for key, part in parts.items()}


class _Graph(torch.nn.Module):
    """A `PolicyModule` with named inputs and outputs. The first axis of each is the rows."""

    def __init__(self, agent: Agent, reflection: Reflection | None, takes_noise: bool) -> None:
        super().__init__()
        self.agent = agent
        self.policy = agent.policy.module()
        self._reflection = reflection
        self._takes_noise = takes_noise and self.policy.has_distribution
        self._input_names: list[str] = []

    def inputs(self, observations: Observations, masks: Array | None, n_rows: int) -> dict[str, Array]:
        """All but the memory, such that `action` is the policy's best."""
        inputs = {name: part for name, (_, part) in observation_inputs(observations).items()}
        if masks is not None:
            inputs[MASK] = masks
        if self._reflection is not None:
            inputs |= unreflected_side(n_rows)
        if self._takes_noise:
            inputs[NOISE] = np.zeros((n_rows, self.policy.distribution.n_parts))
        return inputs

    def trace(self) -> bytes:
        example = self.inputs(*next(_random_steps(self.agent, _ROWS_TRACED)), _ROWS_TRACED)
        inputs = self.policy.as_tensors(example)
        outputs, stream = self._outputs(inputs), io.BytesIO()
        inputs |= {name.removeprefix(NEXT): part.clone() for name, part in outputs.items() if name.startswith(NEXT)}
        self._input_names = list(inputs)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The result is checked.
            # The newer exporter stops at the checks in torch's distributions, and takes several times as long.
            torch.onnx.export(
                self.eval(),
                tuple(inputs.values()),
                stream,  # type: ignore[arg-type]
                input_names=self._input_names,
                output_names=list(outputs),
                dynamic_axes={name: {0: "rows"} for name in (*inputs, *outputs)},
                opset_version=_OPSET,
                dynamo=False,
            )
        return stream.getvalue()

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(self._outputs(dict(zip(self._input_names, tensors, strict=True))).values())

    def _outputs(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        names = observation_inputs(self.agent.training_spec.spaces.observation)
        parts = {key: inputs[name] for name, (key, _) in names.items()}
        output = self.policy(parts.get(PLAIN, parts), inputs.get(MASK), memory=inputs)
        outputs = {"action": output.action}
        if self._takes_noise:
            outputs["sampled_action"] = self.policy.sample(output.parameters, inputs[NOISE])
        elif output.parameters is not None and isinstance(self.policy.distribution, Categorical):
            outputs["probabilities"] = self.policy.distribution.probabilities(output.parameters)
        if self._reflection is not None:
            outputs = self._reflection.undone(outputs, *(inputs[name] for name in SIDE_INPUTS))
        return outputs | {NEXT + name: part for name, part in output.memory.items()}


def _export(graph: _Graph, subject: str) -> bytes:
    """Traces the graph, and makes sure that onnxruntime then chooses as the agent does through a made-up episode."""
    steps = list(islice(_random_steps(graph.agent, _ROWS_CHECKED), _STEPS_CHECKED))
    try:
        content = graph.trace()
        exported = OnnxPolicy(content, _ROWS_CHECKED)
        found = np.concatenate([exported.step(graph.inputs(*step, _ROWS_CHECKED))["action"] for step in steps])
    except Exception as error:
        raise UsageError(f"ONNX cannot hold its network: {type(error).__name__}: {error!s:.500}") from error
    runner = dataclasses.replace(graph.agent.policy, samples=False).in_play(_ROWS_CHECKED, np.random.default_rng(0))
    expected = np.concatenate([runner.act(np.arange(_ROWS_CHECKED), *step) for step in steps])
    if found.shape != expected.shape or _share_alike(found, expected) < _LEAST_SHARE_ALIKE:
        raise UsageError(
            f"{subject} does not choose the actions that the agent does, as its policy has code of its own"
        )
    return content


def _share_alike(found: Array, expected: Array) -> float:
    return float(np.isclose(found, expected, 1e-3, 1e-3).reshape(len(found), -1).all(axis=1).mean())


def _random_steps(agent: Agent, n_rows: int) -> Iterator[tuple[Observations, Array | None]]:
    """Made-up observations, with masks if the policy takes them."""
    rng, (space, actions) = np.random.default_rng(0), agent.training_spec.spaces

    def rows(part: spaces.Space[Any]) -> Array:
        (low, high), shape = bounds_of(part), (n_rows, *(part.shape or ()))
        if np.issubdtype(part.dtype, np.floating):
            return np.asarray(rng.normal(size=shape).clip(low, high), part.dtype)
        return rng.integers(low, np.asarray(high, np.int64) + 1, shape).astype(part.dtype)

    while True:
        observations = (
            {key: rows(part) for key, part in space.items()} if isinstance(space, spaces.Dict) else rows(space)
        )
        masks = None
        if agent.policy.is_masked:  # Of any two choices in a row, one is allowed.
            masks = (np.arange(mask_size(actions)) + rng.integers(2, size=(n_rows, 1))) % 2 == 0
        yield observations, masks
