"""A checkpoint is one of SB3's zip files, with the rest of the training's state in a folder inside it."""

import json
import os
import shutil
import tempfile
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Final, Literal

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
import yaml
from pydantic import BaseModel
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.running_mean_std import RunningMeanStd

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.components.fingerprint import Fingerprint
from rlgym_sb3.agents.policy.frozen_policy import FrozenPolicy
from rlgym_sb3.agents.storage.checkpoints import AGENT_IN_A_ZIP, STATE_IN_A_ZIP, latest_checkpoint
from rlgym_sb3.agents.storage.writing import WEIGHTS_FILE, write_agent
from rlgym_sb3.backends.buffers import Array, arrays_of
from rlgym_sb3.common.atomic_files import write_whole
from rlgym_sb3.common.credentials import with_credentials, with_placeholders
from rlgym_sb3.common.errors import TrainingError, UsageError
from rlgym_sb3.common.installation import package_versions
from rlgym_sb3.common.trust import is_signed_here, require_trust, sign
from rlgym_sb3.common.validation import require_version
from rlgym_sb3.common.yaml_file import Dumper, parse_yaml
from rlgym_sb3.envs.opponents.snapshot_pool import Snapshot
from rlgym_sb3.training.checkpoints.replay_buffer import SavedBuffer
from rlgym_sb3.training.config.values import ENDLESS
from rlgym_sb3.training.curriculum import CurriculumState
from rlgym_sb3.training.runs.record import RunRecord
from rlgym_sb3.training.runs.trust import code_named_by

FORMAT_VERSION: Final = 2

_COUNTERS = ("_n_updates", "_episode_num", "_n_calls")
_REPLAY_BUFFER = "rlgym_sb3/replay_buffer"
_SIGNATURE = "rlgym_sb3/signature"
_NORMALIZER = "rlgym_sb3/normalizer.safetensors"
_POOL = "rlgym_sb3/pool.safetensors"


class DamagedError(UsageError):
    """A checkpoint that cannot be read, as opposed to one that does not fit."""


class DivergedError(TrainingError):
    """The model is not finite, so it must not be saved. Its message is the reason and then the consequence."""

    def __init__(self, reason: str, consequence: str = "") -> None:
        super().__init__(reason + consequence)
        self.reason = reason


class PoolEntry(BaseModel):
    """A snapshot of the opponent `past`, without its tensors."""

    steps: int
    score: float
    episodes: int

    @classmethod
    def of(cls, snapshot: Snapshot) -> "PoolEntry":
        return cls(steps=snapshot.steps, score=snapshot.score, episodes=snapshot.episodes)

    def as_snapshot(self, model: BaseAlgorithm, tensors: Mapping[str, torch.Tensor]) -> Snapshot:
        """:param tensors: As `tensors_of` gives them."""
        statistics = {name: tensor.numpy() for name, tensor in _under("inputs/", tensors).items()}
        policy = replace(FrozenPolicy.of(model), statistics=statistics)
        policy.network.load_state_dict(_under("policy/", tensors))
        return Snapshot(policy, self.steps, self.score, self.episodes)


def tensors_of(snapshot: Snapshot) -> dict[str, torch.Tensor]:
    weights = {f"policy/{name}": tensor.clone() for name, tensor in snapshot.policy.network.state_dict().items()}
    return weights | {f"inputs/{name}": torch.tensor(array) for name, array in snapshot.policy.statistics.items()}


class CheckpointState(BaseModel):
    """checkpoint.yml"""

    format_version: Literal[1, 2] = FORMAT_VERSION
    algo: str
    steps: int
    settings: dict[str, Any]
    task: dict[str, Any] | None
    progress: CurriculumState
    critic_warm_up_end: int
    tracking_id: str
    evaluated_at: int | None = None
    counters: dict[str, int] = {}
    pool: list[PoolEntry] = []
    branch: int = 0
    """The rollbacks before it."""
    env_id: str | None = None
    run: RunRecord | None = None
    """The run.yml of its time, from which a damaged one is restored."""


def require_finite(model: BaseAlgorithm) -> None:
    statistics = statistics_of(model.get_vec_normalize_env())
    tensors = [*model.policy.state_dict().values(), *map(torch.as_tensor, statistics.values())]
    if not torch.stack([tensor.isfinite().all().cpu() for tensor in tensors]).all():
        raise DivergedError(
            f"by step {model.num_timesteps:,}, the model's weights or normalisation had gone NaN or infinite"
        )


def write_checkpoint(
    file: Path, model: BaseAlgorithm, state: CheckpointState, agent: Agent | None, pool: Sequence[Snapshot], buffer: Any
) -> None:
    """:param buffer: A replay buffer, or None."""
    require_finite(model)
    if buffer is not None:
        arrays = (buffer.rewards, *arrays_of(buffer.observations))
        if not all(np.isfinite(array[: buffer.size()].sum(dtype=np.float64)) for array in arrays):
            raise DivergedError(
                f"by step {model.num_timesteps:,}, the env had put a NaN or an infinity in the replay buffer"
            )
    counters = {name: int(getattr(model, name)) for name in _COUNTERS if hasattr(model, name)}
    state = state.model_copy(update={"counters": counters, "pool": list(map(PoolEntry.of, pool))})
    tensors = {f"{index}/{name}": tensor for index, one in enumerate(pool) for name, tensor in tensors_of(one).items()}
    text = yaml.dump(with_placeholders(state.model_dump()), Dumper=Dumper, sort_keys=False).encode()
    with write_whole(file) as draft:
        model.save(draft)
        with zipfile.ZipFile(draft, "a") as archive:
            archive.writestr(STATE_IN_A_ZIP, text)
            archive.writestr(_SIGNATURE, sign(b"checkpoint", text))
            archive.writestr(_NORMALIZER, safetensors.numpy.save(statistics_of(model.get_vec_normalize_env())))
            archive.writestr(_POOL, safetensors.torch.save(tensors))
            if agent is not None:
                _add_agent(archive, agent)
            if buffer is not None:
                SavedBuffer.of(buffer).write(archive)


def have_same_weights(first: Path, second: Path) -> bool:
    try:
        with zipfile.ZipFile(first) as one, zipfile.ZipFile(second) as other:
            return one.read("policy.pth") == other.read("policy.pth")
    except Exception:  # One of them is damaged.
        return False


def copy_without_replay_buffer(checkpoint: Path, file: Path) -> None:
    with write_whole(file) as draft, zipfile.ZipFile(checkpoint) as source, zipfile.ZipFile(draft, "w") as copy:
        for member in source.infolist():
            if not member.filename.startswith(_REPLAY_BUFFER):
                with source.open(member) as read, copy.open(member, "w") as written:
                    shutil.copyfileobj(read, written)


class Checkpoint:
    """A checkpoint's file. Opening it checks every byte, and raises `DamagedError` if one is wrong."""

    def __init__(self, file: Path) -> None:
        self.file = file
        try:
            with zipfile.ZipFile(file) as archive:
                if name := archive.testzip():
                    raise ValueError(f"{name} fails its checksum")
                content = parse_yaml(archive.read(STATE_IN_A_ZIP).decode())
                self._names = set(archive.namelist())
            if (version := content["format_version"]) in (1, FORMAT_VERSION):
                self.state = CheckpointState.model_validate(with_credentials(content))
                if not {"policy.pth", _NORMALIZER, _POOL} <= self._names:
                    raise ValueError("a part of it is missing")
                return
        except Exception as error:  # zipfile and zlib have a dozen ways to say so
            raise DamagedError(f"the checkpoint {file} is damaged: {error!s:.200}") from error
        require_version(file, version, FORMAT_VERSION)

    @classmethod
    def latest_of(cls, run: os.PathLike[str]) -> "Checkpoint | None":
        """The undamaged one with the most steps, or None if the run never saved."""
        return latest_checkpoint(Path(run), cls, DamagedError)

    def is_signed_here(self) -> bool:
        signature = self._read(_SIGNATURE) if _SIGNATURE in self._names else b""
        return is_signed_here(signature, b"checkpoint", self._read(STATE_IN_A_ZIP))

    def require_trust_for(self, settings: Mapping[str, Any]) -> None:
        """:param settings: Those of its own that are about to be used, by plain or dotted keys."""
        if (names := code_named_by(settings)) and not self.is_signed_here():
            require_trust(f"{self.file} names {', '.join(names)}, and was not saved by you on this machine")

    def record(self, env: str) -> RunRecord:
        """Format 1 has none, and tells all but the run's env and where its files are."""
        if (state := self.state).run is not None:
            return state.run
        model, budget = json.loads(self._read("data")), state.settings["n_timesteps"]
        return RunRecord(
            format_version=1,
            algo=state.algo,
            env=env,
            seed=model["seed"],
            tracking_id=state.tracking_id,
            working_folder=str(Path.cwd()),
            # SB3's total is the step at which the budget ends.
            first_step=0 if budget == ENDLESS else max(model["_total_timesteps"] - budget, 0),
            settings=state.settings,
            task=state.task,
            versions=package_versions(),
        )

    def statistics(self) -> dict[str, Array]:
        return safetensors.numpy.load(self._read(_NORMALIZER))

    def pool(self, model: BaseAlgorithm) -> list[Snapshot]:
        """The snapshots of the opponent `past`, in networks like the model's."""
        tensors, entries = safetensors.torch.load(self._read(_POOL)), enumerate(self.state.pool)
        return [entry.as_snapshot(model, _under(f"{index}/", tensors)) for index, entry in entries]

    def fingerprint(self) -> Fingerprint | None:
        if (name := f"{AGENT_IN_A_ZIP}{WEIGHTS_FILE}") not in self._names:
            return None
        parts = _under("fingerprint.", safetensors.numpy.load(self._read(name)))
        return Fingerprint(**parts) if parts else None

    def _read(self, name: str) -> bytes:
        with zipfile.ZipFile(self.file) as archive:
            return archive.read(name)


def running_statistics(normalizer: Any) -> dict[str, RunningMeanStd]:
    """Those of a VecNormalize, or of None."""
    if normalizer is None:
        return {}
    of_observations = vars(normalizer).get("obs_rms") if normalizer.norm_obs else {}
    by_key = of_observations if isinstance(of_observations, Mapping) else {"": of_observations}
    return {"returns": normalizer.ret_rms, **{f"observations.{key}": moments for key, moments in by_key.items()}}


def statistics_of(normalizer: Any) -> dict[str, Array]:
    running = running_statistics(normalizer).items()
    return {
        f"{field}.{key}": np.array(getattr(moments, field))
        for key, moments in running
        for field in ("mean", "var", "count")
    }


def _under(prefix: str, items: Mapping[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(prefix): item for name, item in items.items() if name.startswith(prefix)}


def _add_agent(archive: zipfile.ZipFile, agent: Agent) -> None:
    with tempfile.TemporaryDirectory() as parent:
        write_agent(agent, folder := Path(parent) / "agent")
        for file in sorted(file for file in folder.rglob("*") if file.is_file()):
            archive.writestr(f"{AGENT_IN_A_ZIP}{file.relative_to(folder).as_posix()}", file.read_bytes())
