"""Resolves a name to a built-in bot or a saved model, by the same rules for every function and command.

It only looks at files, so it loads no torch and runs no stored code.
"""

import os
import re
import zipfile
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple

from rlgym_sb3.agents.players.built_in import BUILT_IN_BOTS
from rlgym_sb3.agents.storage import checkpoints
from rlgym_sb3.common import hub
from rlgym_sb3.common.errors import UsageError, unknown_name
from rlgym_sb3.common.importing import locate
from rlgym_sb3.common.installation import shipped_folder

_AGENT_FILE = hub.AGENTS_FILES[0]


class ModelKind(Enum):
    AGENT = auto()
    """An agent's folder."""
    CHECKPOINT = auto()
    SB3_ZIP = auto()
    """A file that SB3 wrote by itself."""


class ResolvedModel(NamedTuple):
    """What a name stands for, and where that lies."""

    kind: ModelKind
    path: Path
    named: Path
    """What the name itself points to. For a run, that is its folder."""


def is_built_in(name: Any) -> bool:
    return isinstance(name, str) and name in BUILT_IN_BOTS


def resolve(name: Any, checkpoint: int | str | None = None) -> ResolvedModel | None:
    """The saved model of this name. None for a built-in bot, and for whatever else names no file or folder.

    :param name: A zoo name, `hf://user/name`, or the path of a run, an agent or a zip file.
    :param checkpoint: For a run: a step count, "best" or "last". By default it is the last or, in a run that has no
        checkpoint left, the agent that it saved.
    """
    named = path_of(name)
    if checkpoint is not None:
        if named is None and isinstance(name, str | os.PathLike) and not is_built_in(name):
            raise unknown_model("run", name)
        if named is None or not named.is_dir():
            raise UsageError(f"only a run has checkpoints to choose from, and {name} is none")
        path = checkpoints.choose_checkpoint(named, checkpoint)
    elif named is None:
        return None
    else:
        path = _model_of_run(named) if named.is_dir() and not (named / _AGENT_FILE).exists() else named
    return ResolvedModel(_kind_of(path), path, named)


def path_of(name: Any) -> Path | None:
    """As in SB3, a zip file's suffix may be left out. An agent on the Hub is downloaded."""
    if is_built_in(name) or not isinstance(name, str | os.PathLike):
        return None
    if (text := os.fspath(name)).startswith(hub.SCHEME):
        return hub.download(text)
    try:
        places = [locate(text), locate(f"{text}.zip"), Path(text).expanduser().absolute(), shipped_folder("zoo") / text]
        return next((path for path in places if text and path.exists()), None)
    except (OSError, ValueError, RuntimeError):  # no possible path
        return None


def numbered_run(folder: Path | None, algo: str, env_id: str, exp_id: int, *, or_in_the_zoo: bool) -> Path:
    """The run that rl-zoo's flags name. An `exp_id` of 0 is the latest run, and -1 the algorithm's folder itself."""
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


def agent_beside(zip_file: Path) -> Path:
    return zip_file.with_suffix(".agent")


def unknown_model(what: str, name: str | os.PathLike[str], *other_names: str) -> UsageError:
    zoo = [f"{folder.parent.name}/{folder.name}" for folder in shipped_folder("zoo").glob("*/*/")]
    known = unknown_name(what, os.fspath(name), [*BUILT_IN_BOTS, *zoo, *other_names])
    return UsageError(f"{known}; or give the path of a run, an agent or a zip file.")


def _model_of_run(run: Path) -> Path:
    if (record := next(run.glob("*/run.yml"), None)) is None:
        raise UsageError(f"{run} is neither an agent, which has {_AGENT_FILE}, nor a run")
    models = (run / f"{record.parent.name}.zip", run / checkpoints.BEST_FILE)
    agent = next(filter(Path.exists, map(agent_beside, models)), None)
    try:
        path = checkpoints.latest_checkpoint(run, checkpoints.verified) or agent
    except UsageError:
        if (path := agent) is None:
            raise
    if path is None:
        raise UsageError(f"the run {run} has not saved a model yet")
    return path


def _kind_of(path: Path) -> ModelKind:
    if path.is_dir():
        return ModelKind.AGENT
    if path.suffix != ".zip" and not zipfile.is_zipfile(path):
        raise UsageError(f"{path} is neither a run, an agent's folder nor a zip file")
    return ModelKind.CHECKPOINT if checkpoints.is_checkpoint(path) else ModelKind.SB3_ZIP
