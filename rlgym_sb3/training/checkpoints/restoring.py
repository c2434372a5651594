"""Puts saved state into a model that has just been built from the settings, so that edited settings win."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.save_util import recursive_getattr

from rlgym_sb3.agents.policy.spec import require_finite
from rlgym_sb3.agents.policy.weight_average import AVERAGE_KEYS
from rlgym_sb3.agents.storage.sb3_files import tensors_in
from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.training.checkpoints.checkpoint import Checkpoint, running_statistics

OTHER_DESIGN = "To carry what it has learned to another observation or network, start a run with --distill."


def load_checkpoint(model: BaseAlgorithm, checkpoint: Checkpoint) -> None:
    """The weights, the optimisers, the normalisation and the counters."""
    load_zip(model, checkpoint.file)
    load_statistics(model, checkpoint.statistics(), str(checkpoint.file))
    vars(model).update(checkpoint.state.counters)


def read_zip(file: Path, model: BaseAlgorithm) -> tuple[dict[str, Any], dict[str, Any]]:
    """SB3's parameters and variables, on the model's device."""
    try:
        return tensors_in(file, model.device)
    except Exception as error:
        raise UsageError(f"{file} is damaged, or is no model of SB3's: {error!s:.200}") from error


def load_zip(model: BaseAlgorithm, file: Path) -> None:
    """The weights and the optimisers."""
    parameters, variables = read_zip(file, model)
    load_parameters(model, parameters, str(file))
    load_variables(model, variables)


def load_variables(model: BaseAlgorithm, variables: Mapping[str, Any]) -> None:
    """What an algorithm learns outside its policy."""
    for name in model._get_torch_save_params()[1]:
        # A temperature that was learned and is now set by the user, or the reverse, has another name.
        if name.startswith("log_") and (saved := variables.get(name)) is not None:
            recursive_getattr(model, name).data.copy_(saved.data)


def load_parameters(model: BaseAlgorithm, parameters: Mapping[str, Any], title: str) -> None:
    names = [name for name in model._get_torch_save_params()[0] if name != "policy"]
    # Before the weights, which trying an optimiser can move.
    missing = [name for name in names if not _load_optimizer(recursive_getattr(model, name), parameters.get(name))]
    load_weights(model, parameters.get("policy", {}), title)
    if missing:
        warnings.warn(
            f"{title} has no state that fits {', '.join(missing)}, so the optimiser starts afresh.", stacklevel=2
        )


def load_weights(model: BaseAlgorithm, saved: Mapping[str, Any], title: str) -> None:
    present = model.policy.state_dict()
    for name in sorted(present.keys() | saved.keys()):
        shapes = [tuple(weights[name].shape) if name in weights else "absent" for weights in (saved, present)]
        if shapes[0] != shapes[1]:
            raise UsageError(
                f"{title} does not fit this env and algorithm: {name} is {shapes[0]} there and {shapes[1]} here. "
                f"{OTHER_DESIGN}"
            )
    require_finite(saved, f"{title} has diverged")
    model.policy.load_state_dict(saved)


def load_statistics(model: BaseAlgorithm, saved: Mapping[str, Array], title: str) -> None:
    running = running_statistics(model.get_vec_normalize_env())
    saved_keys = {name.partition(".")[2] for name in saved}
    if (saved_keys ^ running.keys()) - {"returns"}:
        raise UsageError(f"{title} was trained with other normalize settings for its observations. {OTHER_DESIGN}")
    for key, moments in running.items():
        if key in saved_keys:
            # The weights of attention fit any number of entities, so they have not shown this.
            if (shape := saved[f"mean.{key}"].shape) != moments.mean.shape and key != "returns":
                raise UsageError(
                    f"{title} normalises observations of shape {shape}, and this env's have shape "
                    f"{moments.mean.shape}. {OTHER_DESIGN}"
                )
            moments.mean, moments.var = saved[f"mean.{key}"], saved[f"var.{key}"]
            moments.count = float(saved[f"count.{key}"])


def _load_optimizer(optimizer: torch.optim.Optimizer, saved: Any) -> bool:
    """Its moments, and not its settings."""
    groups = optimizer.state_dict()["param_groups"]
    sizes = [len(group["params"]) for group in groups]
    if saved is None or [len(old["params"]) for old in saved["param_groups"]] != sizes:
        return False
    if (names := _names_in(saved["state"]) - {*AVERAGE_KEYS}) and not set() < _names_kept_by(optimizer) <= names:
        return False
    optimizer.load_state_dict({"state": saved["state"], "param_groups": groups})
    return True


def _names_kept_by(optimizer: torch.optim.Optimizer) -> set[str]:
    """They depend on its class and its settings, and only a step shows them."""
    for group in optimizer.param_groups:
        for parameter in group["params"]:
            parameter.grad = torch.zeros_like(parameter)
    optimizer.step()
    names = _names_in(optimizer.state)
    optimizer.zero_grad()
    optimizer.state.clear()
    return names


def _names_in(state: Mapping[Any, Any]) -> set[str]:
    return {name for kept in state.values() for name in kept}
