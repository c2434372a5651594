"""What an imported agent has beside its policy, so that `train -i` goes on as its trainer would have."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
import yaml

from rlgym_sb3.batch.buffers import Array
from rlgym_sb3.errors import UsageError
from rlgym_sb3.yaml_file import Dumper, read_yaml

TRAINING_FOLDER = "training"
_FORMAT_VERSION = 1
_SETTINGS_FILE = "settings.yml"
STATE_FILE = "state.safetensors"


@dataclass(frozen=True)
class TrainingState:
    trainer: str
    settings: dict[str, Any]
    """As flags."""
    statistics: dict[str, Array]
    """Named as in a checkpoint."""
    moments: dict[str, torch.Tensor]
    """Adam's, as `<moment>.<parameter>`."""

    @classmethod
    def of_agent(cls, agent: Path) -> "TrainingState | None":
        if not (file := agent / TRAINING_FOLDER / _SETTINGS_FILE).exists():
            return None
        content = read_yaml(file)
        if not isinstance(content, dict) or (version := content.pop("format_version", None)) is None:
            raise UsageError(f"{file} must have `key: value` lines, and format_version among them")
        if version != _FORMAT_VERSION:
            raise UsageError(f"{file} has format_version {version!r:.20}, and this release reads {_FORMAT_VERSION}")
        try:
            tensors = safetensors.torch.load(file.with_name(STATE_FILE).read_bytes())
        except (OSError, safetensors.SafetensorError) as error:
            raise UsageError(f"{file.with_name(STATE_FILE)} is missing or damaged: {error}") from None
        statistics, moments = (
            {name.removeprefix(group): own for name, own in tensors.items() if name.startswith(group)}
            for group in ("statistics.", "adam.")
        )
        trainer, settings = str(content.pop("trainer", "")), {str(key): own for key, own in content.items()}
        return cls(trainer, settings, {name: own.numpy() for name, own in statistics.items()}, moments)

    def write(self, agent: Path) -> None:
        (folder := agent / TRAINING_FOLDER).mkdir()
        content = {"format_version": _FORMAT_VERSION, "trainer": self.trainer, **self.settings}
        (folder / _SETTINGS_FILE).write_text(yaml.dump(content, Dumper=Dumper, sort_keys=False), "utf-8")
        tensors = {f"statistics.{name}": torch.from_numpy(np.array(own)) for name, own in self.statistics.items()}
        tensors |= {f"adam.{name}": own.clone() for name, own in self.moments.items()}
        (folder / STATE_FILE).write_bytes(safetensors.torch.save(tensors))

    def give_moments_to(self, policy: Any) -> None:
        if isinstance(policy.optimizer, torch.optim.Adam):
            for name, parameter in policy.named_parameters():
                if f"step.{name}" in self.moments:
                    averages = {key: self.moments[f"{key}.{name}"].to(parameter) for key in ("exp_avg", "exp_avg_sq")}
                    policy.optimizer.state[parameter] = {"step": self.moments[f"step.{name}"].clone(), **averages}
