"""The checkpoints of one run: which are kept, and which one a resume takes."""

import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from rlgym_sb3.agents.storage.checkpoints import (
    MILESTONES,
    checkpoints_in,
    choose_checkpoint,
    is_checkpoint,
    latest_checkpoint,
    position_of,
)
from rlgym_sb3.common.set_aside import SetAside
from rlgym_sb3.training.checkpoints.checkpoint import Checkpoint, DamagedError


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
