"""The checkpoints of one run: which are kept, and which one a resume takes."""

import shutil
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from rlgym_sb3.agents.zipped import checkpoints_in
from rlgym_sb3.errors import UsageError
from rlgym_sb3.harness.checkpoints.checkpoint import Checkpoint, DamagedError, is_checkpoint
from rlgym_sb3.whole_files import write_whole

MILESTONES = "milestones"
BEST = "best"
BEST_FILE = "best_model.zip"

_LATENESS = 0.05


class Shelf:
    def __init__(self, run: Path) -> None:
        self._run = run

    def files(self) -> list[tuple[int, Path]]:
        return checkpoints_in(self._run, self._run / MILESTONES)

    def latest(self) -> Checkpoint | None:
        """The latest that is whole, or None if the run never saved."""
        damaged = None
        for file in self._newest_first():
            try:
                return Checkpoint(file)
            except DamagedError as error:
                warnings.warn(f"{error}. Trying the one before.", stacklevel=2)
                damaged = damaged or error
        if damaged is not None:
            raise UsageError(f"{damaged}; and no other checkpoint of the run is whole")
        return None

    def at(self, steps: int | str) -> Checkpoint:
        """A checkpoint comes at the first chance after its multiple, so one that is a little later serves."""
        files = self.files()
        if steps == BEST and (self._run / BEST_FILE).exists():
            return Checkpoint(self._run / BEST_FILE)
        for own, file in files if isinstance(steps, int | float) else ():
            if float(steps) <= own <= float(steps) * (1 + _LATENESS):
                return Checkpoint(file)
        choices = [*dict.fromkeys(str(own) for own, _ in files), *[BEST] * (self._run / BEST_FILE).exists()]
        raise UsageError(f"the run has no checkpoint at {steps}. Choose from: {', '.join(choices) or 'none'}")

    def add(self, steps: int, write: Callable[[Path], None], keep_last: int) -> Path:
        write(file := self._run / f"rl_model_{steps}_steps.zip")
        # A user's own CheckpointCallback writes files of the same names, which are not ours to delete.
        for old in [own for _, own in checkpoints_in(self._run) if is_checkpoint(own)][:-keep_last]:
            with suppress(OSError):  # Windows cannot delete one that is being read. The next save tries again.
                old.unlink()
        return file

    def go_back_to(self, checkpoint: Checkpoint) -> Path | None:
        """Sets later checkpoints aside, with a copy of the log, and returns where."""
        try:
            for folder in (self._run, self._run / MILESTONES):
                for draft in folder.glob(".*.partial.*"):  # from a process that was killed
                    draft.unlink()
            steps, is_shelved = checkpoint.state.steps, checkpoint.file in (file for _, file in self.files())
            # One that was set aside is of another branch than the shelf's of the same count.
            is_another_branch = not is_shelved and checkpoint.file.parent != self._run
            aside = self._set_aside([file for own, file in self.files() if own >= steps + (not is_another_branch)])
            if not is_shelved:
                with write_whole(self._run / f"rl_model_{steps}_steps.zip") as draft:
                    shutil.copyfile(checkpoint.file, draft)
        except OSError as error:
            raise UsageError(f"cannot go back to {checkpoint.file}: {error}") from None
        return aside

    def _set_aside(self, files: list[Path]) -> Path | None:
        """The latest last, so that a run in which this fails halfway still has it."""
        if not files:
            return None
        aside = next(folder for n in count(1) if not (folder := self._run / f"set_aside_{n}").exists())
        (aside / MILESTONES).mkdir(parents=True)
        for log in self._run.glob("progress.csv"):
            shutil.copy(log, aside)
        for file in files:
            file.rename(aside / file.relative_to(self._run))
        return aside

    def _newest_first(self) -> Iterator[Path]:
        files = [file for _, file in reversed(self.files())]
        yield from files
        # These are copies of checkpoints, and serve if a user has kept nothing else.
        copies = sorted(set(self._run.glob("[!.]*.zip")) - set(files), key=lambda file: file.name == BEST_FILE)
        yield from filter(is_checkpoint, copies)
