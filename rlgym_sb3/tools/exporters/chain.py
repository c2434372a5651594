"""Reads a policy as the chain of layers that `portable/network.py` runs, by watching it make one decision."""

import inspect
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.distributions import SquashedDiagGaussianDistribution

from rlgym_sb3.agents.policy.frozen_policy import FrozenPolicy
from rlgym_sb3.agents.runtime.network import LAYERS
from rlgym_sb3.backends.buffers import Array, arrays_of
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.tools.exporters.probing import probes

_WITHOUT_EFFECT = (torch.nn.Identity, torch.nn.Flatten, torch.nn.Dropout, torch.nn.Sequential)
_ADVICE = "--format onnx holds more kinds of network, and train --distill teaches a plain one to play like it."


class _Call(NamedTuple):
    name: str
    module: Any
    given: torch.Tensor
    result: torch.Tensor


class Chain:
    def __init__(self, policy: FrozenPolicy) -> None:
        self.weights: dict[str, Array] = {}
        self._network: Any = policy.network
        self._actor = getattr(self._network, "actor", self._network)
        self._layers: list[dict[str, Any]] = []
        self._log_std = getattr(self._actor, "log_std", None)
        [(inputs, _)] = probes(policy.design.observation_space, None, n_steps=1, n_rows=1)
        last = torch.as_tensor(np.concatenate(arrays_of(inputs), axis=None)).float()
        for call in self._calls(inputs):
            if call.module is not self._log_std and not isinstance(call.module, _WITHOUT_EFFECT):
                self._layers += self._translated(call)
                if not torch.equal(call.given.flatten(), last.flatten()):
                    raise UsageError(
                        f"its network is no plain chain of layers: it does more before {call.name}. {_ADVICE}"
                    )
                last = call.result
        self.design = {"layers": self._layers, "head": self._head(policy)}

    def _calls(self, inputs: Any) -> list[_Call]:
        calls = []

        def note(name: str, module: Any, given: tuple[Any, ...], result: Any) -> None:
            calls.append(_Call(name, module, _first_tensor(given), _first_tensor(result)))

        with ExitStack() as stack:
            for name, module in self._network.named_modules():
                if not list(module.children()):
                    stack.enter_context(module.register_forward_hook(partial(note, name)))
            self._network.predict(inputs, deterministic=True)
        return calls

    def _translated(self, call: _Call) -> Iterator[dict[str, Any]]:
        module, kind = call.module, type(call.module).__name__
        is_stock = type(module).__module__.startswith(("torch.nn.", "sb3_contrib."))
        if is_stock and kind == "LSTM" and not module.proj_size:
            for depth in range(module.num_layers):
                own = {name[:-3]: tensor for name, tensor in module.named_parameters() if name.endswith(f"_l{depth}")}
                yield self._layer(kind, f"{call.name}.{depth}", own)
        elif is_stock and kind in LAYERS:
            names = list(inspect.signature(LAYERS[kind]).parameters)[1:]
            yield self._layer(kind, call.name, {name: getattr(module, name) for name in names})
        else:
            raise UsageError(
                f"its layer {call.name} is a {kind}, and a bot runs only {', '.join(LAYERS)} and LSTM. {_ADVICE}"
            )

    def _layer(self, kind: str, name: str, parameters: dict[str, Any]) -> dict[str, Any]:
        tensors = {key: own for key, own in parameters.items() if torch.is_tensor(own)}
        self.weights |= {f"{name}.{key}": own.numpy() for key, own in tensors.items()}
        numbers = {key: own for key, own in parameters.items() if key not in tensors and own is not None}
        return {"type": kind, "numbers": numbers, "arrays": {key: f"{name}.{key}" for key in tensors}}

    def _head(self, policy: FrozenPolicy) -> dict[str, Any]:
        space = policy.design.action_space
        if isinstance(space, spaces.MultiBinary):
            return (
                {"type": "choices", "sizes": [2] * int(np.prod(space.n))} if policy.is_masked else {"type": "switches"}
            )
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            return {
                "type": "choices",
                "sizes": np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist(),
            }
        assert isinstance(space, spaces.Box)
        distribution = getattr(self._actor, "action_dist", None)
        has_tanh = isinstance(distribution, SquashedDiagGaussianDistribution) or getattr(distribution, "bijector", None)
        head: dict[str, Any] = {
            "type": "numbers",
            "low": space.low.ravel().tolist(),
            "high": space.high.ravel().tolist(),
        }
        head |= {"has_tanh": bool(has_tanh), "is_scaled": bool(self._network.squash_output)}
        if getattr(self._actor, "use_sde", False):
            if policy.samples:
                raise UsageError("it samples with gSDE, which a bot cannot. Add --deterministic.")
        elif isinstance(self._log_std, torch.nn.Linear):
            head["log_std"] = self._layer("Linear", "log_std", dict(self._log_std.named_parameters()))
        elif self._log_std is not None:
            head["log_std"] = self._layer("", "log_std", {"value": self._log_std})
        return head


def _first_tensor(values: Any) -> torch.Tensor:
    """A copy, as an activation may work in place."""
    first = next(iter(values), None) if isinstance(values, tuple) else values
    return first.clone() if isinstance(first, torch.Tensor) else torch.empty(0)
