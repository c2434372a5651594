"""Logs to Weights & Biases, as one run however often the training is resumed."""

import inspect
import os
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from numbers import Real
from pathlib import Path
from typing import Any

from stable_baselines3.common.logger import KVWriter

from rlgym_sb3.common.atomic_files import replace_patiently
from rlgym_sb3.common.credentials import masked
from rlgym_sb3.common.errors import UsageError, missing_extra, unknown_name
from rlgym_sb3.common.unique_names import numbered
from rlgym_sb3.training.logs.log_files import Clip

_STEP = "global_step"


def import_wandb(arguments: Mapping[str, Any]) -> Any:
    """Also checks the user's arguments for `wandb.init`."""
    try:
        wandb = import_module("wandb")
        known = inspect.signature(wandb.init).parameters  # A folder of its logs imports as an empty package.
    except (ImportError, AttributeError):
        raise missing_extra("Tracking", "wandb") from None
    for key in arguments.keys() - known.keys():
        raise UsageError(f"wandb: {unknown_name('key', key, known)}")
    return wandb


class WandbLog(KVWriter):
    def __init__(
        self, run: os.PathLike[str], tracking_id: str, config: Mapping[str, Any], arguments: Mapping[str, Any]
    ) -> None:
        self._wandb = wandb = import_wandb(arguments)
        folder = Path(run)
        self._destination = None if "dir" in arguments else run
        # Beside the run until the end: its process keeps the path, and would make the old folder again after a rename.
        files = folder.parent / ".wandb"
        usual = {"project": "sb3", "name": f"{folder.parent.name}/{folder.name}", "dir": files, "id": tracking_id}
        try:
            if "dir" not in arguments:
                files.mkdir(exist_ok=True)
            self._run = wandb.init(**{**usual, "resume": "allow", "reinit": "create_new", **arguments})
        except (wandb.Error, OSError, ValueError, TypeError) as error:
            raise UsageError(f"Weights & Biases did not start: {error}") from error
        self._run.config.update(masked(config), allow_val_change=True)
        # Its own step can only rise, so after a rollback it would drop lines.
        self._run.define_metric("*", step_metric=_STEP)

    def write(self, key_values: dict[str, Any], key_excluded: dict[str, tuple[str, ...]], step: int = 0) -> None:
        line = {key: value for key, value in key_values.items() if isinstance(value, Real | str)}
        clips = {key: value.file for key, value in key_values.items() if isinstance(value, Clip)}
        videos = {key: self._wandb.Video(str(file), format="gif") for key, file in clips.items()}
        self._run.log({_STEP: step, **line, **videos})

    def close(self) -> None:
        files = Path(self._run.dir).parent
        self._run.finish()
        if self._destination is not None:
            with suppress(OSError):  # They stay whole where they are, as after a kill.
                (folder := Path(self._destination, "wandb")).mkdir(exist_ok=True)
                # wandb names them by the second, and cannot see those that have been moved.
                [name] = numbered([files.name], *(earlier.name for earlier in folder.iterdir()))
                replace_patiently(files, folder / name)
