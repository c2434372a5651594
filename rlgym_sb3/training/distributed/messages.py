"""What rank 0 and the others say to each other, in the order in which they do."""

import pickle
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from stable_baselines3.common.base_class import BaseAlgorithm

from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.importing import searching
from rlgym_sb3.common.pickling import ByValuePickler, CloudpickleWrapper, OpeningError
from rlgym_sb3.training.checkpoints.checkpoint import PoolEntry
from rlgym_sb3.training.curriculum import Curriculum, CurriculumState, ScheduledValues
from rlgym_sb3.training.env_names import import_packages, resolve_env
from rlgym_sb3.training.logs.logger import Means
from rlgym_sb3.training.logs.statistics import PlayTotals
from rlgym_sb3.training.runs.run_config import RunConfig


class PackedConfig(NamedTuple):
    """For ranks that have the user's code but none of the run's files. It says where rank 0 found that code."""

    config: CloudpickleWrapper[RunConfig]
    env: str
    packages: list[str]
    working_folder: str
    python_path: list[str]

    @classmethod
    def of(cls, config: RunConfig) -> "PackedConfig":
        try:
            packed = ByValuePickler().pack(replace(config, checkpoint=None, warm_start=None, teacher=None))
        except (pickle.PicklingError, TypeError) as error:
            raise UsageError(f"{config.record.env} cannot be sent to the other ranks: {error}") from error
        return cls(packed, config.record.env, config.settings.gym_packages, config.record.working_folder, sys.path)

    def open(self) -> RunConfig:
        home = Path(self.working_folder) if Path(self.working_folder).is_dir() else Path.cwd()
        sys.path += [path for path in (str(home), *self.python_path) if path not in sys.path and Path(path).is_dir()]
        with searching(home):
            import_packages(self.packages)
            with suppress(UsageError):  # This is only for what it imports, and a task's file need not be here.
                resolve_env(self.env)
        try:
            config = self.config.open()
        except OpeningError as error:
            raise UsageError(f"every machine needs the code of {self.env}: {error.__cause__}") from error.__cause__
        config.record.working_folder = str(home)
        return config


class Build(NamedTuple):
    """Make an env and a model, in place of any before. Answered with `Built`."""

    config: PackedConfig
    curriculum: Curriculum
    steps: int
    usual_matches: int


class Built(NamedTuple):
    """What must be the same in every rank."""

    rows: int
    device: str
    weights: list[tuple[int, ...]]

    @classmethod
    def of(cls, model: BaseAlgorithm) -> "Built":
        return cls(
            model.n_envs, model.device.type, [tuple(tensor.shape) for tensor in model.policy.state_dict().values()]
        )


class Begin(NamedTuple):
    """Take this state, and reset the env. Answered once that is done."""

    run: Path
    end: int
    """The step count at which the training ends."""
    optimizer: dict[str, Any]
    statistics: dict[str, Array]
    critic_warm_up_end: int


class Collect(NamedTuple):
    """Play a rollout, with the weights that follow this message. Answered with `Collected`."""

    progress: CurriculumState
    values: ScheduledValues
    pool: list[tuple[PoolEntry, dict[str, torch.Tensor] | None]]
    """The snapshots of the opponent `past`. The tensors of each travel only once."""


class Collected(NamedTuple):
    statistics: dict[str, Array]
    play: PlayTotals
    means: Means
    is_asked_to_stop: bool


class Update(NamedTuple):
    """Learn from the rollout, together."""

    statistics: dict[str, Array]
    attributes: dict[str, Any]
    """The model's, which a user's callback may have set in rank 0."""
    is_learning: list[bool]
    """Of each parameter, which such a callback may have frozen."""
