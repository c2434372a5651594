"""The checkpoints of one run: when they are saved, which are kept, and what a resume or a rollback sets aside."""

import shutil
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.storage.checkpoints import (
    MILESTONES,
    agent_beside,
    checkpoints_in,
    is_checkpoint,
    position_of,
)
from rlgym_sb3.agents.storage.writing import SETTINGS_FILE, write_agent
from rlgym_sb3.common.atomic_files import write_whole
from rlgym_sb3.common.errors import CannotWriteError, TrainingError, UsageError
from rlgym_sb3.common.yaml_file import read_yaml
from rlgym_sb3.training.checkpoints.checkpoint import (
    Checkpoint,
    DivergedError,
    copy_without_replay_buffer,
    have_same_weights,
    require_finite,
)
from rlgym_sb3.training.config.values import ENDLESS
from rlgym_sb3.training.runs.folder import RunFolder
from rlgym_sb3.training.runs.run_config import RunConfig

_SECONDS_BETWEEN_LOOKS = 0.5


class CheckpointManager:
    """Decides when a checkpoint is due, which files it goes to, and which old ones are deleted.

    :param write: Writes the training's present state to a file. Its second argument asks for the replay buffer too.
    :param say: Prints a line.
    """

    def __init__(
        self, config: RunConfig, folder: RunFolder, write: Callable[[Path, bool], None], say: Callable[[str], None]
    ) -> None:
        self._settings, self._tracking_id = config.settings, config.record.tracking_id
        self._folder, self._write, self._say = folder, write, say
        self._saved_steps = self._tried_steps = config.steps
        self._tried_time = self._request_time = self._finite_time = time.monotonic()

    def save(self, steps: int) -> Path:
        """Only the checkpoints that rotate hold a replay buffer, which can take gigabytes."""
        settings, file = self._settings, self._folder.checkpoint_file(steps)
        try:
            self._make_room(file)
            self._write(file, settings.save_replay_buffer)
            files = [other for _, other in checkpoints_in(file.parent) if is_checkpoint(other)]
            for old in filter(self._is_of_this_run, files[: -settings.keep_last]):
                with suppress(OSError):  # Windows cannot delete one that is being read. The next save tries again.
                    old.unlink()
            if _has_passed_multiple(self._saved_steps, steps, settings.milestone_freq):
                copy_without_replay_buffer(file, self._folder.checkpoint_file(steps, MILESTONES))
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
            self._make_room(folder.model_file)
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

    def _make_room(self, file: Path) -> None:
        if file.exists() and not self._is_of_this_run(file):
            place = self._folder.aside.move(file)
            warnings.warn(f"{file} is no checkpoint of this run, and is kept as {place}.", stacklevel=1)

    def _is_of_this_run(self, file: Path) -> bool:
        """Only such a file is overwritten or deleted. A user's CheckpointCallback gives its own the same names."""
        return (position := position_of(file)) is not None and position.tracking_id == self._tracking_id


def _has_passed_multiple(before: int, now: int, interval: int) -> bool:
    return interval > 0 and now // interval > before // interval


def prepare_for_resume(folder: RunFolder, config: RunConfig, latest: Checkpoint | None) -> None:
    """Before a resume writes anything, keep every model that it would overwrite or delete. Also note a rollback.

    :param latest: What a plain resume would have taken.
    """
    start = config.checkpoint
    is_rollback = start is not None and latest is not None and not _is_the_same(start, latest)
    if latest is not None:
        config.branch = max(config.branch, latest.state.branch) + is_rollback
        if is_rollback:
            config.changes.append(f"rolled back from step {latest.state.steps:,}")
        if latest.state.steps < config.steps:  # The best model can lie ahead, on an older branch.
            _save_as_milestone(folder, latest)
    _clear_final_files(folder, config, is_rollback)
    # The latest last, so that a run in which this fails halfway still has it.
    for steps, file in checkpoints_in(folder.path, folder.path / MILESTONES):
        is_later = start is None or steps > config.steps
        if is_later or (start and is_rollback and steps == config.steps and not have_same_weights(file, start.file)):
            folder.aside.move(file)
    if start is None:
        return
    if config.changes:
        _save_as_milestone(folder, start)
    if not (file := folder.checkpoint_file(config.steps)).exists():
        with write_whole(file) as draft:
            shutil.copyfile(start.file, draft)


def _is_the_same(one: Checkpoint, other: Checkpoint) -> bool:
    return one is other or (one.state.steps == other.state.steps and have_same_weights(one.file, other.file))


def _save_as_milestone(folder: RunFolder, checkpoint: Checkpoint) -> None:
    if (milestone := folder.checkpoint_file(checkpoint.state.steps, MILESTONES)).exists():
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
                _save_as_milestone(folder, final)
    if is_undone:
        others = (agent, folder.path / "replay_buffer.pkl", folder.file("vecnormalize.pkl"))
        for file in filter(Path.exists, (model, *others)):
            if start is None or file != start.file:
                folder.aside.move(file)


def _steps_of(agent: Path) -> int:
    with suppress(UsageError, LookupError, TypeError, ValueError):
        return int(read_yaml(agent / SETTINGS_FILE)["steps"])
    return 0
