"""Finds a run's checkpoints, and the agents that they hold."""

import re
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.storage.reading import read_agent
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.yaml_file import parse_yaml, read_yaml

STATE_IN_A_ZIP = "rlgym_sb3/checkpoint.yml"
AGENT_IN_A_ZIP = "rlgym_sb3/agent/"
MILESTONES = "milestones"

_LARGEST_AGENT = 4 * 10**9


class CheckpointPosition(NamedTuple):
    """Where a checkpoint stands in the history of its run."""

    tracking_id: str
    steps: int
    branch: int | None
    """The rollbacks before it. Format 1 does not say."""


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
    copies = {file: own for file, own in positions.items() if own and tracking_id in (None, own.tracking_id)}
    aside = checkpoints_in(*run.glob("set_aside_*"), *run.glob(f"set_aside_*/{MILESTONES}"))
    branch = max((own.branch or 0 for own in (head, *copies.values()) if own), default=0)

    def is_left_behind(file: Path, position: CheckpointPosition) -> bool:
        # In format 1, only set_aside_<n> shows a rollback, and the user may have deleted it.
        if position.branch is None and file.name == "best_model.zip" and checkpoints_in(run):
            return True
        if position.branch is None and aside:
            return position.steps <= aside[-1][0]
        return (position.branch or 0) < branch

    # Of those with the same steps, the one that rotates has any replay buffer.
    ranks = {file: (True, steps, file.parent == run, True) for steps, file in numbered}
    ranks |= {
        file: (not is_left_behind(file, own), own.steps, False, file.name != "best_model.zip")
        for file, own in copies.items()
    }
    return [*sorted(ranks, key=ranks.__getitem__, reverse=True), *(file for _, file in reversed(aside))]


def is_plain_model(file: Path) -> bool:
    """Whether SB3 wrote it by itself, as for a user's CheckpointCallback. A cut file can open as the zip inside it."""
    try:
        with zipfile.ZipFile(file) as archive:
            return "data" in archive.namelist() and STATE_IN_A_ZIP not in archive.namelist()
    except (OSError, zipfile.BadZipFile):
        return False


def whole_checkpoints(run: Path) -> Iterator[Path]:
    """In the order of `newest_first`. It names each one that it passes over as damaged."""
    for file in newest_first(run):
        if is_plain_model(file):
            continue
        try:
            with zipfile.ZipFile(file) as archive:
                if name := archive.testzip():
                    raise ValueError(f"{name} fails its checksum")
                archive.getinfo(STATE_IN_A_ZIP)
        except Exception as error:
            warnings.warn(f"The checkpoint {file} is damaged: {error!s:.200}. Trying the one before.", stacklevel=2)
        else:
            yield file


def latest_checkpoint(run: Path) -> Path | None:
    return next(whole_checkpoints(run), None)


def _tracking_id_of(run: Path) -> str | None:
    with suppress(UsageError, StopIteration, LookupError, TypeError):
        return str(read_yaml(next(run.glob("*/run.yml")))["tracking_id"])
    return None


def agent_within(file: Path) -> Agent | None:
    """None for a zip file that SB3 wrote by itself."""
    try:
        with zipfile.ZipFile(file) as archive, tempfile.TemporaryDirectory() as parent:
            members = [member for member in archive.infolist() if member.filename.startswith(AGENT_IN_A_ZIP)]
            if not members:
                return None
            if sum(member.file_size for member in members) > _LARGEST_AGENT:
                raise UsageError(f"{file} holds an agent of more than {_LARGEST_AGENT:,} bytes")
            archive.extractall(parent, members)
            try:
                return read_agent(folder := Path(parent) / AGENT_IN_A_ZIP)
            except UsageError as error:
                raise type(error)(str(error).replace(str(folder), f"in {file}")) from error.__cause__
    except (OSError, zipfile.BadZipFile, EOFError) as error:
        raise UsageError(f"{file} is damaged, or is no zip file: {error}") from None
