"""Finds a run's checkpoints: the latest, the best, or the one at some step."""

import re
import warnings
import zipfile
from collections.abc import Callable
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple, TypeVar

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.yaml_file import parse_yaml, read_yaml

STATE_IN_A_ZIP = "rlgym_sb3/checkpoint.yml"
AGENT_IN_A_ZIP = "rlgym_sb3/agent/"
MILESTONES = "milestones"
BEST_FILE = "best_model.zip"

T = TypeVar("T")

_LATENESS = 0.05


class CheckpointPosition(NamedTuple):
    """Where a checkpoint stands in the history of its run."""

    tracking_id: str
    steps: int
    branch: int | None
    """The rollbacks before it. Format 1 does not say."""


def agent_beside(zip_file: Path) -> Path:
    return zip_file.with_suffix(".agent")


def checkpoints_in(*folders: Path) -> list[tuple[int, Path]]:
    """Those that are named after their step counts, with these, the latest last."""
    files = (file for folder in folders for file in folder.glob("rl_model_*_steps.zip"))
    named = ((re.fullmatch(r"rl_model_([0-9]+)_steps\.zip", file.name), file) for file in files)
    return sorted((int(found[1]), file) for found, file in named if found)


def position_of(file: Path) -> CheckpointPosition | None:
    """None for a zip file that SB3 wrote by itself, or one that is damaged."""
    try:
        with zipfile.ZipFile(file) as archive:
            state = parse_yaml(archive.read(STATE_IN_A_ZIP).decode())
        return CheckpointPosition(str(state["tracking_id"]), int(state["steps"]), state.get("branch"))
    except Exception:  # zipfile and zlib have a dozen ways to say so
        return None


def newest_first(run: Path) -> list[Path]:
    """Every checkpoint of a run, whatever its name, by its steps. Those that a rollback has left behind come last."""
    numbered = checkpoints_in(run, run / MILESTONES)
    head = next(filter(None, (position_of(file) for _, file in reversed(numbered))), None)
    others = {file for folder in (run, run / MILESTONES) for file in folder.glob("[!.]*.zip")}
    positions = {file: position_of(file) for file in sorted(others - {file for _, file in numbered})}
    # Another run's may lie here, as an opponent does.
    tracking_id = head.tracking_id if head else _tracking_id_of(run)
    copies = {file: found for file, found in positions.items() if found and tracking_id in (None, found.tracking_id)}
    aside = checkpoints_in(*run.glob("set_aside_*"), *run.glob(f"set_aside_*/{MILESTONES}"))
    branch = max((position.branch or 0 for position in (head, *copies.values()) if position), default=0)

    def is_left_behind(file: Path, position: CheckpointPosition) -> bool:
        # In format 1, only set_aside_<n> shows a rollback, and the user may have deleted it.
        if position.branch is None and file.name == BEST_FILE and checkpoints_in(run):
            return True
        if position.branch is None and aside:
            return position.steps <= aside[-1][0]
        return (position.branch or 0) < branch

    # Of those with the same steps, the one that rotates has any replay buffer.
    ranks = {file: (True, steps, file.parent == run, True) for steps, file in numbered}
    ranks |= {
        file: (not is_left_behind(file, position), position.steps, False, file.name != BEST_FILE)
        for file, position in copies.items()
    }
    return [*sorted(ranks, key=ranks.__getitem__, reverse=True), *(file for _, file in reversed(aside))]


def is_checkpoint(file: Path) -> bool:
    """As opposed to a zip file that SB3 wrote by itself."""
    return STATE_IN_A_ZIP in _members(file)


def verified(file: Path) -> Path:
    """Checks every byte of a checkpoint."""
    try:
        with zipfile.ZipFile(file) as archive:
            if name := archive.testzip():
                raise ValueError(f"{name} fails its checksum")
            if position_of(file) is None or "policy.pth" not in archive.namelist():
                raise ValueError("a part of it is missing")
    except Exception as error:  # zipfile and zlib have a dozen ways to say so
        raise UsageError(f"the checkpoint {file} is damaged: {error!s:.200}") from error
    return file


def latest_checkpoint(run: Path, read: Callable[[Path], T], damage: type[UsageError] = UsageError) -> T | None:
    """Reads the undamaged one with the most steps, and names each that it passes over. None if the run never saved.

    :param damage: What `read` raises for a damaged one.
    """
    first_error = None
    for file in filterfalse(_is_plain_model, newest_first(run)):
        try:
            return read(file)
        except damage as error:
            warnings.warn(f"{error}. Trying the one before.", stacklevel=2)
            first_error = first_error or error
    if first_error is not None:
        raise UsageError(f"{first_error}; and no other checkpoint of the run is whole")
    return None


def choose_checkpoint(run: Path, wanted: int | str) -> Path:
    """Files of SB3's CheckpointCallback count only in a folder that has no others, such as a run of rl-zoo's.

    :param wanted: "best", "last" or a step count. A checkpoint comes at the first chance after its multiple, so one
        that is a little later serves.
    """
    numbered, best = checkpoints_in(run, run / MILESTONES), run / BEST_FILE
    numbered = [(steps, file) for steps, file in numbered if is_checkpoint(file)] or numbered
    if wanted == "best" and best.exists():
        return best
    if wanted == "last" and (last := latest_checkpoint(run, verified) or (numbered[-1][1] if numbered else None)):
        return last
    for steps, file in numbered:
        if not isinstance(wanted, str) and wanted <= steps <= wanted * (1 + _LATENESS):
            return file
    choices = [*dict.fromkeys(str(steps) for steps, _ in numbered), *["best"] * best.exists()]
    raise UsageError(f"the run has no checkpoint at {wanted}. Choose from: {', '.join(choices) or 'none'}")


def _is_plain_model(file: Path) -> bool:
    """Whether SB3 wrote it by itself, as for a user's CheckpointCallback. A cut file can open as the zip inside it."""
    return "data" in (members := _members(file)) and STATE_IN_A_ZIP not in members


def _members(file: Path) -> list[str]:
    try:
        with zipfile.ZipFile(file) as archive:
            return archive.namelist()
    except (OSError, zipfile.BadZipFile):
        return []


def _tracking_id_of(run: Path) -> str | None:
    with suppress(UsageError, StopIteration, LookupError, TypeError):
        return str(read_yaml(next(run.glob("*/run.yml")))["tracking_id"])
    return None
