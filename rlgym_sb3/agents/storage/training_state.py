"""What an imported agent has beside its policy, so that `train -i` goes on as its trainer would have."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
import yaml

from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.common.errors import UsageError, unknown_name
from rlgym_sb3.common.validation import require_version
from rlgym_sb3.common.yaml_file import Dumper, read_yaml

TRAINING_FOLDER = "training"
_FORMAT_VERSION = 1
_SETTINGS_FILE = "settings.yml"
STATE_FILE = "state.safetensors"
_OPTIMIZER = "policy_kwargs.optimizer_kwargs"
# An agent may be a stranger's, so it gives no setting that could name code.
_SETTINGS = (
    *("rollout_steps", "batch_size", "micro_batch_size", "n_rollouts", "n_epochs", "gamma", "gae_lambda", "ent_coef"),
    *("clip_range", "learning_rate", "critic_learning_rate", "vf_coef", "max_grad_norm", "critic_max_grad_norm"),
    *("normalize_advantage", "normalize.norm_reward", _OPTIMIZER),
)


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
        require_version(file, version, _FORMAT_VERSION)
        try:
            tensors = safetensors.torch.load(file.with_name(STATE_FILE).read_bytes())
        except (OSError, safetensors.SafetensorError) as error:
            raise UsageError(f"{file.with_name(STATE_FILE)} is missing or damaged: {error}") from None
        statistics, moments = (
            {name.removeprefix(group): tensor for name, tensor in tensors.items() if name.startswith(group)}
            for group in ("statistics.", "adam.")
        )
        trainer, settings = str(content.pop("trainer", "")), {str(key): value for key, value in content.items()}
        for key in sorted(settings.keys() - set(_SETTINGS)):
            raise UsageError(
                f"{file}: {unknown_name('key', key, _SETTINGS)}; any other belongs in your own --conf-file."
            )
        optimizer = settings.get(_OPTIMIZER, {})
        if not isinstance(optimizer, dict) or not all(isinstance(value, int | float) for value in optimizer.values()):
            raise UsageError(f"{file}: {_OPTIMIZER} takes only numbers here")
        return cls(trainer, settings, {name: tensor.numpy() for name, tensor in statistics.items()}, moments)

    def write(self, agent: Path) -> None:
        (folder := agent / TRAINING_FOLDER).mkdir()
        content = {"format_version": _FORMAT_VERSION, "trainer": self.trainer, **self.settings}
        (folder / _SETTINGS_FILE).write_text(yaml.dump(content, Dumper=Dumper, sort_keys=False), "utf-8")
        tensors = {f"statistics.{name}": torch.from_numpy(np.array(array)) for name, array in self.statistics.items()}
        tensors |= {f"adam.{name}": moment.clone() for name, moment in self.moments.items()}
        (folder / STATE_FILE).write_bytes(safetensors.torch.save(tensors))

    def give_moments_to(self, policy: Any) -> None:
        if isinstance(policy.optimizer, torch.optim.Adam):
            for name, parameter in policy.named_parameters():
                if f"step.{name}" in self.moments:
                    averages = {key: self.moments[f"{key}.{name}"].to(parameter) for key in ("exp_avg", "exp_avg_sq")}
                    policy.optimizer.state[parameter] = {"step": self.moments[f"step.{name}"].clone(), **averages}
