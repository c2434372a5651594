"""A task as a YAML file. Paths in it are relative to the file."""

import io
import os
import reprlib
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from numpy.typing import NDArray

from rlgym_sb3.common.atomic_files import write_whole, writing
from rlgym_sb3.common.credentials import masked, require_credentials, with_credentials, with_placeholders
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.importing import import_root, is_importable, locate, reference_of, searching
from rlgym_sb3.common.privacy import for_others, placeholder_for, shows_folders
from rlgym_sb3.common.yaml_file import Dumper, read_yaml
from rlgym_sb3.tasks.part import Hooked, Part
from rlgym_sb3.tasks.registry import find_task
from rlgym_sb3.tasks.state_bank import StateBank
from rlgym_sb3.tasks.task import Task

FORMAT_VERSION = 2
"""Version 1 has no placeholders, and reads unquoted text such as None or 2*3 as text."""
SUFFIXES = (".yml", ".yaml")
_LARGEST_TABLE_OF_AN_AGENT = 1_000_000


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
    place = Path(file).expanduser()
    _write(*_content_of(task, place), place)


def record_task(task: Task, file: Path) -> None:
    """As `save_task`, but a hook that cannot be imported is written as well as it can be named, and a credential
    among a hook's kwargs stays on this machine.
    """
    content, tables = _content_of(task, file)
    _write(_with_kwargs(content, with_placeholders), tables, file)


def record_agents_task(task: Task, file: Path) -> None:
    """As `record_task`, for a folder that may be shared: paths that show this machine's folders stay here too.

    A small table of start states is copied, and a large one is only named.
    """
    content, tables = _content_of(task, file, _LARGEST_TABLE_OF_AN_AGENT)
    folder = file.resolve().parent

    def path_shown(name: str) -> str:
        path = (folder / name).resolve()
        return _kept_here(str(path)) if folder not in path.parents and shows_folders(path, folder) else name

    def value_shown(text: str) -> str:
        return text if for_others(text) == text or "***" in text else _kept_here(text)

    shown = _with_kwargs(content, lambda kwargs: _with_strings(with_placeholders(kwargs), value_shown))
    if "python_path" in shown:
        shown["python_path"] = list(map(path_shown, shown["python_path"]))
    for start in shown["starts"].values():
        if isinstance(start.get("source"), str):
            start["source"] = path_shown(start["source"])
    _write(shown, tables, file)


def copy_task_for_others(file: Path, copy: Path) -> None:
    """Without importing its hooks."""
    if isinstance(content := read_yaml(file), dict):
        content.pop("python_path", None)
        for start in starts.values() if isinstance(starts := content.get("starts"), dict) else ():
            if isinstance(start, dict) and isinstance(start.get("source"), str):
                start["source"] = Path(start["source"]).name
        _write(_with_kwargs(content, lambda kwargs: _with_strings(masked(kwargs), for_others)), {}, copy)


def _content_of(
    task: Task, file: Path, largest_table: int | None = None
) -> tuple[dict[str, Any], dict[Path, NDArray[Any]]]:
    """With the tables of start states that belong beside it.

    :param largest_table: If given, the bytes up to which a table is written, whether or not it has a file.
    """
    folder = file.resolve().parent
    content: dict[str, Any] = {"format_version": FORMAT_VERSION}
    if roots := {import_root(part.function) for part in _hooks(task)} - {None, folder}:
        content["python_path"] = sorted(_relative(root, folder) for root in roots if root)
    content.update(_settings_of(task))
    tables = {}
    for number, start in enumerate(content["starts"].values(), 1):
        if isinstance(bank := start.get("source"), StateBank):
            beside = folder / f"{file.stem}.start{number}.npy"
            if bank.file is None if largest_table is None else bank.table.nbytes <= largest_table:
                tables[beside] = bank.table
            start["source"] = _relative(beside if beside in tables else bank.file or beside, folder)
    return content, tables


def _write(content: dict[str, Any], tables: dict[Path, NDArray[Any]], file: Path) -> None:
    try:
        text = yaml.dump(content, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=120)
    except yaml.representer.RepresenterError as error:
        raise _not_plain(error) from None
    for path, table in tables.items():
        with writing(path), write_whole(path) as draft:
            np.save(draft, table)
    with writing(file), write_whole(file) as draft:
        draft.write_text(text, encoding="utf-8")


def _with_kwargs(content: Any, change: Callable[[Any], Any]) -> Any:
    """A copy, with `change` applied to the kwargs of each hook."""
    if isinstance(content, dict):
        return {key: change(own) if key == "kwargs" else _with_kwargs(own, change) for key, own in content.items()}
    return [_with_kwargs(own, change) for own in content] if isinstance(content, list) else content


def _with_strings(content: Any, change: Callable[[str], str]) -> Any:
    if isinstance(content, dict):
        return {key: _with_strings(own, change) for key, own in content.items()}
    if isinstance(content, list):
        return [_with_strings(own, change) for own in content]
    return change(content) if isinstance(content, str) else content


def _kept_here(text: str) -> str:
    try:
        return placeholder_for(text)
    except UsageError:  # There is no place to keep it, and an agent plays without its task.
        return for_others(text)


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
