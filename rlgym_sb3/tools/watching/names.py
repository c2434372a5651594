"""Finds the agent that rl-zoo's flags name, and the newest one of a run that is still training."""

import re
import time
import warnings
from collections.abc import Callable
from pathlib import Path

from rlgym_sb3.agents.loading import path_of
from rlgym_sb3.agents.players.base import Player
from rlgym_sb3.agents.storage.checkpoints import checkpoints_in, latest_checkpoint
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.training.checkpoints.manager import BEST, BEST_FILE, CheckpointManager

_SECONDS_BETWEEN_LOOKS = 1.0


def run_named(folder: Path | None, algo: str, env_id: str, exp_id: int, *, or_in_the_zoo: bool) -> Path:
    """`exp_id` is rl-zoo's: 0 is the latest run, and -1 the algorithm's folder itself."""
    parent = (folder or Path("logs")).expanduser() / algo
    named = ((re.fullmatch(rf"{re.escape(env_id)}_([0-9]+)(_.{{36}})?", run.name), run) for run in parent.glob("*/"))
    runs = {int(found[1]): run for found, run in named if found}
    if exp_id < 0 and parent.is_dir():
        return parent
    if run := runs.get(exp_id or max(runs, default=0)):
        return run
    if or_in_the_zoo and (in_the_zoo := path_of(f"{algo}/{env_id}")):
        return in_the_zoo
    others = f" Its runs of that env are numbered {', '.join(map(str, sorted(runs)))}." if runs else ""
    raise UsageError(f"{parent} has no run {env_id}_{exp_id or '<n>'}.{others}")


def checkpoint_of(run: Path, wanted: int | str) -> Path:
    """:param wanted: A step count, "best" or "last"."""
    if not run.is_dir():
        raise UsageError(f"only a run has checkpoints to choose from, and {run} is none")
    if wanted == BEST or isinstance(wanted, int):
        if (own := run / (BEST_FILE if wanted == BEST else f"rl_model_{wanted}_steps.zip")).exists():
            return own
        return CheckpointManager(run).at(wanted).file
    if latest := latest_checkpoint(run):
        return latest
    if not (files := checkpoints_in(run)):  # of SB3's CheckpointCallback
        raise UsageError(f"{run} has no checkpoint")
    return files[-1][1]


class CheckpointWatcher:
    """Watches a run for checkpoints."""

    def __init__(self, run: Path, load: Callable[[Path], Player]) -> None:
        self._run, self._load = run, load
        self._seen, self._looked_at = self._latest(), time.monotonic()

    def news(self) -> Player | None:
        if time.monotonic() - self._looked_at < _SECONDS_BETWEEN_LOOKS:
            return None
        seen, self._seen, self._looked_at = self._seen, self._latest(), time.monotonic()
        if self._seen is None or self._seen == seen:
            return None
        try:
            return self._load(self._seen)
        except UsageError as error:
            warnings.warn(f"The agent before it plays on, as {error}", stacklevel=1)
            return None

    def _latest(self) -> Path | None:
        return next((file for _, file in reversed(checkpoints_in(self._run))), None)
