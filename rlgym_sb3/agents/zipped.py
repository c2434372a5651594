"""Finds the agents that a run's checkpoints hold."""

import re
import tempfile
import zipfile
from pathlib import Path

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.reading import read_agent
from rlgym_sb3.errors import UsageError

AGENT_IN_A_ZIP = "rlgym_sb3/agent/"

_LARGEST_AGENT = 4 * 10**9


def checkpoints_in(*folders: Path) -> list[tuple[int, Path]]:
    """With their step counts, the latest last."""
    files = (file for folder in folders for file in folder.glob("rl_model_*_steps.zip"))
    named = ((re.fullmatch(r"rl_model_([0-9]+)_steps\.zip", file.name), file) for file in files)
    return sorted((int(found[1]), file) for found, file in named if found)


def agent_within(file: Path, trust: bool) -> Agent | None:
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
                return read_agent(folder := Path(parent) / AGENT_IN_A_ZIP, trust)
            except UsageError as error:
                raise type(error)(str(error).replace(str(folder), f"in {file}")) from error.__cause__
    except (OSError, zipfile.BadZipFile, EOFError) as error:
        raise UsageError(f"{file} is damaged, or is no zip file: {error}") from None
