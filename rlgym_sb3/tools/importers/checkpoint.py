"""Finds a checkpoint of rlgym-ppo or rlgym-learn, and reads its files."""

import json
import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch

from rlgym_sb3.common.errors import UsageError

_NAMES = {"actor": ("policy_net", "action_net"), "critic": ("value_net", "value_net")}


class ForeignTrainer(NamedTuple):
    """The paths are within a checkpoint's folder."""

    name: str
    actor: str
    critic: str
    actor_optimizer: str
    critic_optimizer: str
    json_files: tuple[str, ...]


RLGYM_PPO = ForeignTrainer(
    "rlgym-ppo",
    *("PPO_POLICY.pt", "PPO_VALUE_NET.pt", "PPO_POLICY_OPTIMIZER.pt", "PPO_VALUE_NET_OPTIMIZER.pt"),
    ("BOOK_KEEPING_VARS.json",),
)
RLGYM_LEARN = ForeignTrainer(
    "rlgym-learn",
    *("actor.pt", "critic.pt", "actor_optimizer.pt", "critic_optimizer.pt"),
    ("../ppo_agent.json", "../experience_buffer/trajectory_processor.json"),
)
_DEEPEST = 5


@dataclass(frozen=True)
class ForeignCheckpoint:
    trainer: ForeignTrainer
    folder: Path
    """The one with the weights."""

    @classmethod
    def find(cls, path: Path) -> "ForeignCheckpoint":
        """`path` is a checkpoint, one of its files, or the folder of one run, whose latest is taken."""
        if not path.exists():
            raise UsageError(f"{path} does not exist")
        folder = (path if path.is_dir() else path.parent).resolve()
        for depth in range(_DEEPEST if path.is_dir() else 1):
            actors = ((trainer, folder.glob(f"{'*/' * depth}{trainer.actor}")) for trainer in (RLGYM_PPO, RLGYM_LEARN))
            found = [cls(trainer, file.parent) for trainer, files in actors for file in files]
            runs = sorted({str(one._numbered.parent) for one in found})
            if len(runs) > 1 or (len(found) > 1 and not all(one._numbered.name.isdecimal() for one in found)):
                choices = runs if len(runs) > 1 else sorted(str(one._numbered) for one in found)
                raise UsageError(f"{path} holds several runs or checkpoints. Name one: {', '.join(choices[:10])}")
            if found:
                return max(found, key=lambda one: (len(one._numbered.name), one._numbered.name))
        raise UsageError(f"{path} has no {RLGYM_PPO.actor} of rlgym-ppo, and no {RLGYM_LEARN.actor} of rlgym-learn")

    @property
    def _numbered(self) -> Path:
        """Both trainers name a checkpoint's folder with a number that rises."""
        return self.folder.parent if self.folder.name == "ppo_learner" else self.folder

    def tensors(self, name: str) -> Mapping[str, Any] | None:
        """None if the file is not there. This runs no code."""
        if not (file := self.folder / name).exists():
            return None
        try:
            content = torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:
            has_objects = isinstance(error, pickle.UnpicklingError)
            reason = "it holds objects, and not only tensors" if has_objects else f"{error!s:.200}"
            raise UsageError(f"{file} is damaged, or is no state_dict: {reason or type(error).__name__}") from None
        if not isinstance(content, Mapping):
            raise UsageError(f"{file} is no state_dict")
        return content

    def bookkeeping(self) -> dict[str, Any]:
        files = (self.folder / name for name in self.trainer.json_files)
        return {key: value for file in files if file.exists() for key, value in read_json(file).items()}


def read_json(file: Path) -> dict[str, Any]:
    try:
        content = json.loads(file.read_bytes())
    except OSError as error:
        raise UsageError(f"{file}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{file.resolve()} is not valid JSON: {error}") from None
    if not isinstance(content, dict):
        raise UsageError(f"{file.resolve()} must hold a JSON object")
    return content


@dataclass(frozen=True)
class Perceptron:
    """One of those trainers' networks, under the names that SB3's MlpPolicy gives the same layers."""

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
                saved = torch.as_tensor(states.get(index, {}).get(moment, torch.nan)).float()
                if saved.shape != (() if moment == "step" else weight.shape) or not saved.isfinite().all():
                    return {}
                moments[f"{moment}.{name}"] = saved.contiguous()
        return moments
