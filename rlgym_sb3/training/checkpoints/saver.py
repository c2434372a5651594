"""Saves a run's checkpoints: on schedule, on request, and when the training ends."""

import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.resolver import agent_beside
from rlgym_sb3.agents.storage.writing import write_agent
from rlgym_sb3.common.atomic_files import write_whole
from rlgym_sb3.common.errors import CannotWriteError, TrainingError
from rlgym_sb3.training.checkpoints.checkpoint import DivergedError, copy_without_replay_buffer, require_finite
from rlgym_sb3.training.checkpoints.manager import CheckpointManager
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

    def __init__(self, plan: RunConfig, folder: RunFolder, write: CheckpointWriter, say: Callable[[str], None]) -> None:
        self._settings, self._tracking_id, self._folder = plan.settings, plan.record.tracking_id, folder
        self._checkpoints, self._write, self._say = CheckpointManager(folder, folder.aside), write, say
        self._saved_steps = self._tried_steps = plan.steps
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
            raise DivergedError(
                f"{error}, so it was not saved. --resume goes on from step {self._saved_steps:,}; try it with a lower "
                "learning rate."
            ) from None
        except (OSError, CannotWriteError) as error:
            raise TrainingError(f"cannot save {folder.path}: {error}. Earlier checkpoints are whole.") from error


def _has_passed_multiple(before: int, now: int, interval: int) -> bool:
    return interval > 0 and now // interval > before // interval
