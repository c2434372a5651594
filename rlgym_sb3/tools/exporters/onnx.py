"""Writes an agent's policy, with its normalisation, frame stack and recurrent state, as one ONNX graph."""

import io
import json
import warnings
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from torch import Tensor

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.policy.frozen_policy import FrozenPolicy
from rlgym_sb3.agents.policy.preprocessing import PLAIN
from rlgym_sb3.agents.policy.wrappers import FrameStackStage, NormalizeStage
from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.common.atomic_files import write_whole, writing
from rlgym_sb3.common.errors import UsageError, missing_extra
from rlgym_sb3.tools.exporters.onnx_reflection import SIDE_INPUTS, Reflection, unreflected_side
from rlgym_sb3.tools.exporters.probing import Probe, probes, require_same_actions

_OPSET = 17
_MASK = "action_mask"
_ROWS_TRIED = 3  # Another number than the graph is traced with.


def write_onnx(agent: Agent, file: Path) -> None:
    try:
        onnx, onnxruntime = import_module("onnx"), import_module("onnxruntime")
    except ImportError:
        raise missing_extra("ONNX", "onnx") from None
    reflection = Reflection.of(agent)
    graph = _Graph(agent.policy, reflection)
    observations, actions = agent.training_spec.spaces
    [example] = probes(observations, actions if agent.policy.is_masked else None, n_steps=1, n_rows=2)
    given = _named(example) | (unreflected_side(n_rows=2) if reflection else {})
    given |= graph.blank_memory(given)
    try:
        model = onnx.load_from_string(graph.traced(given))
        game = agent.training_spec.game
        facts = {"algo": agent.algo, "steps": agent.steps, "samples": agent.policy.really_samples}
        facts |= {"tick_skip": game.tick_skip, "symmetric": reflection is not None} if game else {}
        onnx.helper.set_model_props(model, {key: json.dumps(own) for key, own in facts.items()})
        session = onnxruntime.InferenceSession(content := model.SerializeToString(), providers=["CPUExecutionProvider"])

        def play(steps: Sequence[Probe]) -> list[Array]:
            side = unreflected_side(_ROWS_TRIED)
            memory, chosen = graph.blank_memory(_named(steps[0]) | side), []
            for step in steps:
                feed = {own.name: (_named(step) | side | memory)[own.name] for own in session.get_inputs()}
                results = dict(zip((own.name for own in session.get_outputs()), session.run(None, feed), strict=True))
                memory = {name: results[f"next_{name}"] for name in memory}
                chosen.append(results["action"])
            return chosen

        require_same_actions(agent, _ROWS_TRIED, play, "the graph")
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"ONNX cannot hold its network: {type(error).__name__}: {error!s:.500}") from error
    with writing(file), write_whole(file) as draft:
        draft.write_bytes(content)


def _named(probe: Probe) -> dict[str, Array]:
    observations, masks = probe
    parts = observations if isinstance(observations, dict) else {PLAIN: observations}
    return {_name("observation", key): own for key, own in parts.items()} | ({} if masks is None else {_MASK: masks})


def _name(kind: str, key: str) -> str:
    return kind if key == PLAIN else f"{kind}.{key}"


class _Graph(torch.nn.Module):
    """Each input that is memory has an output `next_<its name>`. Every first axis is rows."""

    def __init__(self, policy: FrozenPolicy, reflection: Reflection | None) -> None:
        super().__init__()
        self._reflection = reflection
        self._policy, self._names = policy, list[str]()
        self.network: Any = policy.network
        space = policy.design.observation_space
        self._keys = list(space) if isinstance(space, spaces.Dict) else [PLAIN]

    def blank_memory(self, given: dict[str, Array]) -> dict[str, Array]:
        """Zeros, as at the start of an episode."""
        results = self._decide({name: torch.as_tensor(own) for name, own in given.items()})
        memory = {name.removeprefix("next_"): own for name, own in results.items() if name.startswith("next_")}
        return {name: np.zeros_like(own.numpy()) for name, own in memory.items()}

    def traced(self, given: dict[str, Array]) -> bytes:
        tensors, self._names = tuple(map(torch.as_tensor, given.values())), list(given)
        outputs, stream = list(self._decide(dict(zip(given, tensors, strict=True)))), io.BytesIO()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The result is checked.
            # The newer exporter stops at the checks in torch's distributions, and takes several times as long.
            torch.onnx.export(
                self.eval(),
                tensors,
                stream,  # type: ignore[arg-type]
                input_names=self._names,
                output_names=outputs,
                dynamic_axes={name: {0: "rows"} for name in (*given, *outputs)},
                opset_version=_OPSET,
                dynamo=False,
            )
        return stream.getvalue()

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(self._decide(dict(zip(self._names, tensors, strict=True))).values())

    def _decide(self, given: dict[str, Tensor]) -> dict[str, Tensor]:
        network, memory, results = self.network, dict[str, Tensor](), {}
        parts = {key: self._wrapped(key, given, memory) for key in self._keys}
        inputs = parts.get(PLAIN, parts)
        if isinstance(network, RecurrentActorCriticPolicy):
            distribution = self._recurrent_distribution(inputs, given, memory)
        else:
            distribution = network.get_distribution(inputs) if hasattr(network, "get_distribution") else None
        of_choices = getattr(distribution, "distributions", None) or getattr(distribution, "distribution", None)
        choices: list[Any] = of_choices if isinstance(of_choices, list) else [of_choices]
        if isinstance(choices[0], torch.distributions.Categorical):
            scores = [own.logits for own in choices]
            if _MASK in given:
                allowed = torch.split(given[_MASK], [own.shape[1] for own in scores], dim=1)
                scores = [own.masked_fill(~mask, -1e8) for own, mask in zip(scores, allowed, strict=True)]
            action = torch.stack([own.argmax(dim=1) for own in scores], dim=1)
            results["probabilities"] = torch.cat([own.softmax(dim=1) for own in scores], dim=1)
        else:
            action = network._predict(inputs, deterministic=True) if distribution is None else distribution.mode()
        space = self._policy.design.action_space
        action = action.reshape(-1, *space.shape or ())
        if isinstance(space, spaces.Box):
            low, high = torch.as_tensor(space.low), torch.as_tensor(space.high)
            action = low + (action + 1) / 2 * (high - low) if network.squash_output else action.max(low).min(high)
        results = {"action": action, **results}
        if self._reflection is not None:
            results = self._reflection.undone(results, *(given[name] for name in SIDE_INPUTS))
        return {**results, **{f"next_{name}": own for name, own in memory.items()}}

    def _wrapped(self, key: str, given: dict[str, Tensor], memory: dict[str, Tensor]) -> Tensor:
        """As `InputsInPlay` does. Adds to `memory`."""
        rows = given[_name("observation", key)]
        for index, stage in enumerate(self._policy.stages):
            if isinstance(stage, FrameStackStage):
                name = _name("frames" if _name("frames", key) not in memory else f"frames_{index}", key)
                earlier = given[name] if name in given else torch.stack([torch.zeros_like(rows)] * stage.frames, dim=1)
                memory[name] = torch.cat([earlier[:, 1:], rows[:, None]], dim=1)
                rows = torch.cat(memory[name].unbind(1), dim=1 if key in stage.channels_first else -1)
            elif key in stage.keys and isinstance(stage, NormalizeStage):
                mean, var = (self._policy.statistics[f"{index}.{field}.{key}"] for field in ("mean", "var"))
                # In float64, as a feature that never varied is divided by next to nothing.
                rows = (rows.double() - torch.as_tensor(mean)) / torch.as_tensor(np.sqrt(var + stage.epsilon))
                rows = rows.float().clamp(-stage.clip, stage.clip)
            elif key in stage.keys:
                rows = rows.permute(0, 3, 1, 2)
        return rows

    def _recurrent_distribution(self, inputs: Any, given: dict[str, Tensor], memory: dict[str, Tensor]) -> Any:
        network = self.network
        features = network.extract_features(inputs)
        features = features[0] if isinstance(features, tuple) else features
        layers, _, size = network.lstm_hidden_state_shape
        names = ("lstm_hidden", "lstm_cell")
        state = [given[name] if name in given else torch.zeros(len(features), layers, size) for name in names]
        latent, new = network.lstm_actor(features[None], tuple(own.transpose(0, 1).contiguous() for own in state))
        memory.update(zip(names, (own.transpose(0, 1) for own in new), strict=True))
        return network._get_action_dist_from_latent(network.mlp_extractor.forward_actor(latent[0]))
