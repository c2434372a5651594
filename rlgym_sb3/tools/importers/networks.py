"""Those trainers' networks and optimisers, under the names that SB3's MlpPolicy gives the same layers."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from rlgym_sb3.common.errors import UsageError

_NAMES = {"actor": ("policy_net", "action_net"), "critic": ("value_net", "value_net")}


@dataclass(frozen=True)
class Perceptron:
    weights: dict[str, torch.Tensor]
    """In the order of the optimiser's parameters."""
    sizes: list[int]
    """From the input to the output."""

    @classmethod
    def of(cls, saved: Mapping[str, Any], role: str, file: Path) -> "Perceptron":
        n_layers, (hidden, last) = len(saved) // 2, _NAMES[role]
        weights, sizes = dict[str, torch.Tensor](), list[int]()
        for layer in range(n_layers):
            weight, bias = (saved.get(f"model.{2 * layer}.{part}") for part in ("weight", "bias"))
            if not (isinstance(weight, torch.Tensor) and isinstance(bias, torch.Tensor) and weight.ndim == 2):
                break
            sizes = sizes or [weight.shape[1]]
            if weight.shape != (len(bias), sizes[-1]):
                break
            sizes.append(len(bias))
            name = last if layer == n_layers - 1 else f"mlp_extractor.{hidden}.{2 * layer}"
            weights |= {f"{name}.weight": weight.float(), f"{name}.bias": bias.float()}
        if len(weights) != len(saved) or not weights:
            raise UsageError(
                f"{file} is not the trainer's stock {role}, which is linear layers with an activation between them. "
                f"It has {', '.join(map(str, saved)):.300}"
            )
        return cls(weights, sizes)

    def moments(self, optimizer: Mapping[str, Any] | None) -> dict[str, torch.Tensor]:
        """Adam's, as `<moment>.<parameter>`. Empty where the optimiser is another, or of another network."""
        states, moments = (optimizer or {}).get("state", {}), {}
        for index, (name, weight) in enumerate(self.weights.items()):
            for moment in ("step", "exp_avg", "exp_avg_sq"):
                own = torch.as_tensor(states.get(index, {}).get(moment, torch.nan)).float()
                if own.shape != (() if moment == "step" else weight.shape) or not own.isfinite().all():
                    return {}
                moments[f"{moment}.{name}"] = own.contiguous()
        return moments
