"""Loads a task by its id, or from a YAML file. Paths in that are relative to the file."""

import os
import reprlib
from pathlib import Path
from typing import Any

from rlgym_sb3.common.credentials import require_credentials, with_credentials
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.importing import locate, searching
from rlgym_sb3.common.yaml_file import read_yaml
from rlgym_sb3.tasks.registry import find_task
from rlgym_sb3.tasks.saving import FORMAT_VERSION
from rlgym_sb3.tasks.task import Task

SUFFIXES = (".yml", ".yaml")


def load_task(source: str | os.PathLike[str]) -> Task:
    """Return the task that has this id, or that this YAML file describes.

    Loading a file imports the hooks that it names.

    :param source: The id of a built-in or registered task, such as "Soccar1v1-v0", or the path of a `.yml` file.
    """
    return _load(source, ())


def names_a_file(source: str | os.PathLike[str]) -> bool:
    return not isinstance(source, str) or source.lower().endswith(SUFFIXES)


def bases_of(source: str) -> list[str]:
    """The files and the id that a task which loads is built on, the nearest first."""
    if not names_a_file(source) or (base := read_yaml(file := locate(source)).get("base")) is None:
        return []
    with searching(file.parent):
        return [base, *bases_of(base)]


def _load(source: str | os.PathLike[str], extending: tuple[Path, ...]) -> Task:
    if not names_a_file(source):
        return find_task(str(source))
    file = locate(Path(source))
    if file in extending:
        raise UsageError(f"base: {file.name} is its own base")
    content = read_yaml(file)
    try:
        if not isinstance(content, dict):
            raise UsageError("it must have `key: value` lines, such as `team_size: 2`")
        return _build({str(key): value for key, value in content.items()}, (*extending, file))
    except UsageError as error:
        reason = error.detail if error.place == Task.__name__ else str(error)
        raise UsageError(reason, place=str(file)) from error.__cause__


def _build(settings: dict[str, Any], files: tuple[Path, ...]) -> Task:
    version, base = settings.pop("format_version", FORMAT_VERSION), settings.pop("base", None)
    python_path = settings.pop("python_path", [])
    if str(version) == str(FORMAT_VERSION):
        settings, python_path = with_credentials([settings, python_path])
        require_credentials(settings, "Write its value in this file.")
    elif str(version) != "1":
        raise UsageError(f"this release reads format_version 1 to {FORMAT_VERSION}, not {reprlib.repr(version)}")
    python_path = [python_path] if isinstance(python_path, str) else python_path
    if not isinstance(python_path, list) or not all(isinstance(entry, str) for entry in python_path):
        raise UsageError(f"python_path: should be a list of folders, not {reprlib.repr(python_path)}")
    if not isinstance(base, str | None):
        raise UsageError(f"base: should be a task id or a file, not {reprlib.repr(base)}")
    folder = files[-1].parent
    with searching(folder, *((folder / Path(entry).expanduser()).resolve() for entry in python_path)):
        return Task(**settings) if base is None else _load(base, files).replace(**settings)
