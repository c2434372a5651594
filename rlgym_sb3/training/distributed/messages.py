"""What rank 0 and the others say to each other."""

import dataclasses
import pickle
import sys
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from rlgym_sb3.agents.policy.frozen_policy import FrozenPolicy
from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.importing import searching
from rlgym_sb3.common.pickling import ByValuePickler, CloudpickleWrapper, OpeningError
from rlgym_sb3.envs.opponents.snapshot_pool import Snapshot, SnapshotPool
from rlgym_sb3.training.curriculum import Curriculum, CurriculumState, ScheduledValues
from rlgym_sb3.training.distributed.connection import Connection
from rlgym_sb3.training.env_names import import_packages, resolve_env
from rlgym_sb3.training.logs.statistics import PlayTotals
from rlgym_sb3.training.runs.run_config import RunConfig


class PoolMember(NamedTuple):
    number: int
    steps: int
    score: float
    episodes: int
    content: tuple[dict[str, torch.Tensor], dict[str, Array]] | None
    """Its weights and its normalisation, unless they have been sent before."""


class PoolSender:
    def __init__(self) -> None:
        self._sent: dict[Snapshot, int] = {}
        self._numbers = count()

    def members(self, past: SnapshotPool | None) -> list[PoolMember]:
        before, pool = self._sent, past.pool if past else []
        self._sent = {snapshot: before[snapshot] if snapshot in before else next(self._numbers) for snapshot in pool}
        return [
            PoolMember(
                number,
                snapshot.steps,
                snapshot.score,
                snapshot.episodes,
                None if snapshot in before else _content(snapshot.policy),
            )
            for snapshot, number in self._sent.items()
        ]


class PoolReceiver:
    def __init__(self, past: SnapshotPool, model: BaseAlgorithm) -> None:
        self._past, self._model = past, model
        self._held: dict[int, Snapshot] = {}

    def take(self, members: list[PoolMember]) -> None:
        self._held = {member.number: self._held[member.number] for member in members if member.content is None}
        self._past.pool[:] = self._held.values()
        for member in members:
            if member.content is not None:
                weights, statistics = member.content
                policy = dataclasses.replace(FrozenPolicy.of(self._model), statistics=statistics)
                policy.network.load_state_dict(weights)
                self._held[member.number] = Snapshot(policy, member.steps)
                self._past.add(self._held[member.number], len(members))
            self._held[member.number].score, self._held[member.number].episodes = member.score, member.episodes


def _content(policy: FrozenPolicy) -> tuple[dict[str, torch.Tensor], dict[str, Array]]:
    return policy.network.state_dict(), dict(policy.statistics)


class EpisodeEnd(NamedTuple):
    """Of one row's episode, as in its info."""

    steps: int
    episode: dict[str, Any] | None
    is_success: bool | None


class Mean(NamedTuple):
    value: float
    samples: int
    excluded: tuple[str, ...]


class RankStatistics(NamedTuple):
    """One rank's, for one rollout."""

    endings: list[EpisodeEnd]
    means: dict[str, Mean]
    play: PlayTotals


class EpisodeEndCallback(BaseCallback):
    """Those of the present rollout."""

    def _on_rollout_start(self) -> None:
        self.latest: list[EpisodeEnd] = []

    def _on_step(self) -> bool:
        for info in (self.locals["infos"][row] for row in np.flatnonzero(self.locals["dones"])):
            self.latest.append(EpisodeEnd(self.model.num_timesteps, info.get("episode"), info.get("is_success")))
        return True


class ConfigMessage(NamedTuple):
    """Functions travel by name, so it says where rank 0 found them."""

    config: CloudpickleWrapper[RunConfig]
    env: str
    packages: list[str]
    working_folder: str
    python_path: list[str]

    @classmethod
    def of(cls, config: RunConfig) -> "ConfigMessage":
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


def send_config(connection: Connection, config: RunConfig) -> None:
    connection.ask(ConfigMessage.of(config))
    connection.answers()


def take_config(connection: Connection, message: ConfigMessage) -> RunConfig:
    connection.owe_answer()
    config = message.open()
    connection.answer(None)
    return config


class Build(NamedTuple):
    """Make an env and a model, in place of any before. Answered with `Built`."""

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
    pool: list[PoolMember]


class Collected(NamedTuple):
    statistics: dict[str, Array]
    figures: RankStatistics
    is_asked_to_stop: bool


class Update(NamedTuple):
    """Learn from the rollout, together."""

    statistics: dict[str, Array]
    attributes: dict[str, Any]
    """The model's, which a user's callback may have set in rank 0."""
    is_learning: list[bool]
    """Of each parameter, which such a callback may have frozen."""
