"""A task as a YAML file. Paths in it are relative to the file."""

import io
import math
import os
import reprlib
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from rlgym_sb3.errors import UsageError
from rlgym_sb3.importing import import_root, is_importable, locate, reference_of, searching
from rlgym_sb3.tasks.part import Hooked, Part
from rlgym_sb3.tasks.registry import find_task
from rlgym_sb3.tasks.state_bank import StateBank
from rlgym_sb3.tasks.task import Task
from rlgym_sb3.whole_files import write_whole, writing
from rlgym_sb3.yaml_file import Dumper, read_yaml

FORMAT_VERSION = 1
SUFFIXES = (".yml", ".yaml")


def load_task(source: str | os.PathLike[str]) -> Task:
    """The task that has this id, or that this YAML file describes. Loading a file imports the hooks that it names."""
    return _load(source, ())


def names_a_file(source: str | os.PathLike[str]) -> bool:
    return not isinstance(source, str) or source.lower().endswith(SUFFIXES)


def bases_of(source: str) -> list[str]:
    """The files and the id that a task which loads is built on, the nearest first."""
    if not names_a_file(source) or (base := read_yaml(file := locate(source)).get("base")) is None:
        return []
    with searching(file.parent):
        return [base, *bases_of(base)]


def save_task(task: Task, file: str | os.PathLike[str]) -> None:
    for part in _hooks(task):
        if not is_importable(part.function):
            raise UsageError(
                f"A file cannot name the hook {reference_of(part.function)}. Define it at the top level of a module."
            )
        if reference_of(part.function).startswith("__main__:"):
            warnings.warn(
                f"The hook {part.label()} is in the running script, so no other program can load {file}. "
                "Move it to a module that the script imports.",
                stacklevel=3,
            )
    record_task(task, Path(file).expanduser())


def record_task(task: Task, file: Path, largest_table: float = math.inf) -> None:
    """As `save_task`, but a hook that cannot be imported is written as well as it can be named.

    :param largest_table: A table of start states with more bytes is named and not written.
    """
    folder = file.resolve().parent
    content: dict[str, Any] = {"format_version": FORMAT_VERSION}
    if roots := {import_root(part.function) for part in _hooks(task)} - {None, folder}:
        content["python_path"] = sorted(_relative(root, folder) for root in roots if root)
    content.update(_settings_of(task))
    tables = {}
    for number, start in enumerate(content["starts"].values(), 1):
        if isinstance(bank := start.get("source"), StateBank):
            if bank.file is None:
                tables[folder / f"{file.stem}.start{number}.npy"] = bank.table
            start["source"] = _relative(bank.file or [*tables][-1], folder)
    try:
        text = yaml.dump(content, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=120)
    except yaml.representer.RepresenterError as error:
        raise _not_plain(error) from None
    for path, table in tables.items():
        if table.nbytes <= largest_table:
            with writing(path):
                np.save(path, table)
    with writing(file), write_whole(file) as draft:
        draft.write_text(text, encoding="utf-8")


def stored_task(task: Task) -> dict[str, Any]:
    """Its settings as plain data, to compare with another's. A table of start states shows only as its size."""
    content = _settings_of(task)
    for start in content["starts"].values():
        if isinstance(bank := start.get("source"), StateBank):
            start["source"] = f"{len(bank.table)} states"
    try:
        nodes = _Dumper(io.StringIO(), sort_keys=False).represent_data(content)
    except yaml.representer.RepresenterError as error:
        raise _not_plain(error) from None
    plain: dict[str, Any] = yaml.constructor.SafeConstructor().construct_document(nodes)
    return plain


def _settings_of(task: Task) -> dict[str, Any]:
    return {key: _stored(value) for key, value in task} | {"observation": _stored(tuple(task.padded_observation()))}


def _not_plain(error: Exception) -> UsageError:
    return UsageError(f"A hook's kwargs must be plain data to be saved, not {error.args[-1]!r:.200}")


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
        raise UsageError(f"{file}: {str(error).removeprefix('Task: ')}") from error.__cause__


def _build(settings: dict[str, Any], files: tuple[Path, ...]) -> Task:
    version, base = settings.pop("format_version", FORMAT_VERSION), settings.pop("base", None)
    python_path = settings.pop("python_path", [])
    if str(version) != str(FORMAT_VERSION):
        raise UsageError(f"this release reads format_version {FORMAT_VERSION}, not {reprlib.repr(version)}")
    python_path = [python_path] if isinstance(python_path, str) else python_path
    if not isinstance(python_path, list) or not all(isinstance(entry, str) for entry in python_path):
        raise UsageError(f"python_path: should be a list of folders, not {reprlib.repr(python_path)}")
    if not isinstance(base, str | None):
        raise UsageError(f"base: should be a task id or a file, not {reprlib.repr(base)}")
    folder = files[-1].parent
    with searching(folder, *((folder / Path(entry).expanduser()).resolve() for entry in python_path)):
        return Task(**settings) if base is None else _load(base, files).replace(**settings)


def _hooks(task: Task) -> Iterator[Hooked]:
    parts = (*task.observation, *task.rewards.values(), *task.starts.values(), *task.ends, *task.success.values())
    return (part for part in parts if isinstance(part, Hooked))


def _stored(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _stored(own) for key, own in value.items()}
    if isinstance(value, tuple):
        return [_stored(own) for own in value]
    if isinstance(value, Part):
        return value.stored()
    return value.model_dump() if hasattr(value, "model_dump") else value


def _relative(path: Path, folder: Path) -> str:
    """So that a project can be moved as a whole. Windows has no way from one drive to another."""
    return (Path(os.path.relpath(path, folder)) if path.anchor == folder.anchor else path).as_posix()


class _Dumper(Dumper):
    """A hook's kwargs may hold NumPy's numbers."""


for _kind in (np.number, np.bool_):
    _Dumper.add_multi_representer(_kind, lambda dumper, value: dumper.represent_data(value.item()))
