"""The checkpoints of one run: when they are saved, which are kept, and what a resume or a rollback sets aside."""

import os
import shutil
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.storage.checkpoints import (
    MILESTONES,
    agent_beside,
    checkpoints_in,
    choose_checkpoint,
    is_checkpoint,
    latest_checkpoint,
    position_of,
)
from rlgym_sb3.agents.storage.writing import SETTINGS_FILE, write_agent
from rlgym_sb3.common.atomic_files import SetAside, write_whole
from rlgym_sb3.common.errors import CannotWriteError, TrainingError, UsageError
from rlgym_sb3.common.yaml_file import read_yaml
from rlgym_sb3.training.checkpoints.checkpoint import (
    Checkpoint,
    DamagedError,
    DivergedError,
    copy_without_replay_buffer,
    have_same_weights,
    require_finite,
)
from rlgym_sb3.training.config.values import ENDLESS
from rlgym_sb3.training.runs.folder import RunFolder
from rlgym_sb3.training.runs.run_config import RunConfig

_SECONDS_BETWEEN_LOOKS = 0.5


class CheckpointWriter(Protocol):
    def __call__(self, file: Path, with_buffer: bool) -> None: ...


class CheckpointSaver:
    """Decides when a checkpoint is due, and which files it goes to.

    :param write: Writes the training's present state to one file.
    :param say: Prints a line.
    """

    def __init__(
        self, config: RunConfig, folder: RunFolder, write: CheckpointWriter, say: Callable[[str], None]
    ) -> None:
        self._settings, self._tracking_id, self._folder = config.settings, config.record.tracking_id, folder
        self._checkpoints, self._write, self._say = CheckpointManager(folder, folder.aside), write, say
        self._saved_steps = self._tried_steps = config.steps
        self._tried_time = self._request_time = self._finite_time = time.monotonic()

    def save(self, steps: int) -> Path:
        """Only the checkpoints that rotate hold a replay buffer, which can take gigabytes."""
        settings = self._settings
        write = partial(self._write, with_buffer=settings.save_replay_buffer)
        try:
            file = self._checkpoints.add(steps, write, settings.keep_last, self._tracking_id)
            if _has_passed_multiple(self._saved_steps, steps, settings.milestone_freq):
                copy_without_replay_buffer(file, self._checkpoints.milestone(steps))
        finally:
            self._tried_steps, self._tried_time = steps, time.monotonic()
        self._saved_steps = steps
        return file

    def save_if_due(self, steps: int) -> None:
        """A file in the run's folder asks for a checkpoint too, and is deleted once there is one."""
        settings, now, is_asked = self._settings, time.monotonic(), False
        if now - self._request_time > _SECONDS_BETWEEN_LOOKS:
            self._request_time, is_asked = now, self._folder.save_request.exists()
        intervals = (settings.save_freq, settings.milestone_freq)
        has_passed = any(_has_passed_multiple(self._tried_steps, steps, interval) for interval in intervals)
        if not (is_asked or has_passed or 0 < settings.save_minutes * 60 < now - self._tried_time):
            return
        try:
            file = self.save(steps)
        except (OSError, CannotWriteError) as error:  # A full disk may be cleared before the next one.
            warnings.warn(f"The checkpoint at {steps:,} steps could not be saved: {error}", stacklevel=1)
        else:
            if is_asked:
                self._say(f"Saved {file}, as asked.")
                self._folder.save_request.unlink(missing_ok=True)

    def stop_if_diverged(self, model: Any) -> None:
        """It looks only now and then, since an off-policy rollout may be one step."""
        if (now := time.monotonic()) - self._finite_time > _SECONDS_BETWEEN_LOOKS:
            require_finite(model)
            self._finite_time = now

    def save_last(self, model: Any, agent: Callable[[], Agent | None]) -> None:
        """A checkpoint, and then the files that rl-zoo leaves."""
        folder = self._folder
        try:
            file = self.save(model.num_timesteps)
            folder.save_request.unlink(missing_ok=True)
            self._checkpoints.make_room(folder.model_file, self._tracking_id)
            copy_without_replay_buffer(file, folder.model_file)
            if last_agent := agent():
                write_agent(last_agent, agent_beside(folder.model_file))
            if normalizer := model.get_vec_normalize_env():
                with write_whole(folder.file("vecnormalize.pkl")) as draft:
                    normalizer.save(str(draft))
            if self._settings.save_replay_buffer and hasattr(model, "save_replay_buffer"):
                with write_whole(folder.path / "replay_buffer.pkl") as draft:
                    model.save_replay_buffer(draft)
        except DivergedError as error:
            remedy = f"--resume goes on from step {self._saved_steps:,}; try it with a lower learning rate."
            raise DivergedError(error.reason, f", so it was not saved. {remedy}") from None
        except (OSError, CannotWriteError) as error:
            raise TrainingError(f"cannot save {folder.path}: {error}. Earlier checkpoints are whole.") from error


def _has_passed_multiple(before: int, now: int, interval: int) -> bool:
    return interval > 0 and now // interval > before // interval


class CheckpointManager:
    def __init__(self, run: os.PathLike[str], aside: SetAside | None = None) -> None:
        self._run, self._aside = run, aside or SetAside(run)

    def files(self) -> list[tuple[int, Path]]:
        return checkpoints_in(Path(self._run), Path(self._run, MILESTONES))

    def rotating(self, steps: int) -> Path:
        return Path(self._run, f"rl_model_{steps}_steps.zip")

    def milestone(self, steps: int) -> Path:
        return Path(self._run, MILESTONES, self.rotating(steps).name)

    def latest(self) -> Checkpoint | None:
        """The whole one with the most steps, or None if the run never saved."""
        return latest_checkpoint(Path(self._run), Checkpoint, DamagedError)

    def at(self, steps: int | str) -> Checkpoint:
        return Checkpoint(choose_checkpoint(Path(self._run), steps))

    def add(self, steps: int, write: Callable[[Path], None], keep_last: int, tracking_id: str) -> Path:
        """Only the run's own files are overwritten or rotate. A user's CheckpointCallback gives the same names."""
        self.make_room(file := self.rotating(steps), tracking_id)
        write(file)
        for old in [other for _, other in checkpoints_in(file.parent) if is_checkpoint(other)][:-keep_last]:
            if _is_of(old, tracking_id):
                with suppress(OSError):  # Windows cannot delete one that is being read. The next save tries again.
                    old.unlink()
        return file

    def make_room(self, file: Path, tracking_id: str) -> None:
        """Sets aside anything in that place that is not a checkpoint of the run."""
        if file.exists() and not _is_of(file, tracking_id):
            warnings.warn(
                f"{file} is no checkpoint of this run, and is kept as {self._aside.move(file)}.", stacklevel=1
            )


def _is_of(file: Path, tracking_id: str) -> bool:
    return (position := position_of(file)) is not None and position.tracking_id == tracking_id


def make_way(folder: RunFolder, config: RunConfig, latest: Checkpoint | None) -> None:
    """Also notes a rollback in the config.

    :param latest: What a plain resume would have taken.
    """
    checkpoints, start = CheckpointManager(folder), config.checkpoint
    is_rollback = start is not None and latest is not None and not _is_the_same(start, latest)

    def is_in_the_way(steps: int, file: Path) -> bool:
        if start is None or steps > config.steps:
            return True
        return is_rollback and steps == config.steps and not have_same_weights(file, start.file)

    if latest is not None:
        config.branch = max(config.branch, latest.state.branch) + is_rollback
        if is_rollback:
            config.changes.append(f"rolled back from step {latest.state.steps:,}")
        if latest.state.steps < config.steps:  # The best model can lie ahead, on an older branch.
            _keep_for_good(folder, latest)
    _clear_final_files(folder, config, is_rollback)
    for steps, file in checkpoints.files():  # The latest last, so that a run in which this fails halfway still has it.
        if is_in_the_way(steps, file):
            folder.aside.move(file)
    if start is None:
        return
    if config.changes:
        _keep_for_good(folder, start)
    if not (file := checkpoints.rotating(config.steps)).exists():
        with write_whole(file) as draft:
            shutil.copyfile(start.file, draft)


def _is_the_same(one: Checkpoint, other: Checkpoint) -> bool:
    return one is other or (one.state.steps == other.state.steps and have_same_weights(one.file, other.file))


def _keep_for_good(folder: RunFolder, checkpoint: Checkpoint) -> None:
    if (milestone := CheckpointManager(folder).milestone(checkpoint.state.steps)).exists():
        if have_same_weights(milestone, checkpoint.file):
            return
        folder.aside.move(milestone)
    copy_without_replay_buffer(checkpoint.file, milestone)


def _clear_final_files(folder: RunFolder, config: RunConfig, is_rollback: bool) -> None:
    """The next stop writes them again."""
    model, agent, start = folder.model_file, agent_beside(folder.model_file), config.checkpoint
    is_undone = start is None or _steps_of(agent) > config.steps
    if model.exists() and start is not None and not have_same_weights(model, start.file):
        try:
            final = Checkpoint(model)
        except UsageError:
            is_undone = True
        else:
            budget = final.state.settings["n_timesteps"]
            is_undone |= is_rollback or final.state.steps > config.steps
            if not is_undone and budget != ENDLESS and final.state.steps >= config.record.first_step + budget:
                _keep_for_good(folder, final)
    if is_undone:
        others = (agent, folder.path / "replay_buffer.pkl", folder.file("vecnormalize.pkl"))
        for file in filter(Path.exists, (model, *others)):
            if start is None or file != start.file:
                folder.aside.move(file)


def _steps_of(agent: Path) -> int:
    with suppress(UsageError, LookupError, TypeError, ValueError):
        return int(read_yaml(agent / SETTINGS_FILE)["steps"])
    return 0
