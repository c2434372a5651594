"""Writes a task as a YAML file, for its user, for a run or for others. Paths in it are relative to the file."""

import io
import os
import warnings
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import yaml
from numpy.typing import NDArray

from rlgym_sb3.common.atomic_files import write_whole, writing
from rlgym_sb3.common.credentials import masked, placeholder_for, with_placeholders
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.importing import import_root, is_importable, reference_of
from rlgym_sb3.common.privacy import for_others, shows_folders
from rlgym_sb3.common.yaml_file import Dumper, read_yaml
from rlgym_sb3.tasks.part import Hooked, Part
from rlgym_sb3.tasks.state_source import StateSource

if TYPE_CHECKING:
    from rlgym_sb3.tasks.task import Task

FORMAT_VERSION = 2
"""Version 1 has no placeholders, and reads unquoted text such as None or 2*3 as text."""
_LARGEST_TABLE_OF_AN_AGENT = 1_000_000


def save_task(task: "Task", file: str | os.PathLike[str]) -> None:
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


def record_task(task: "Task", file: Path) -> None:
    """As `save_task`, but a hook that cannot be imported is written as well as it can be named, and a credential
    among a hook's kwargs stays on this machine.
    """
    content, tables = _content_of(task, file)
    _write(_with_kwargs(content, with_placeholders), tables, file)


def record_agents_task(task: "Task", file: Path) -> None:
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
    task: "Task", file: Path, largest_table: int | None = None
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
        if isinstance(source := start.get("source"), StateSource):
            beside = folder / f"{file.stem}.start{number}.npy"
            if (table := source.table_to_store(largest_table)) is not None:
                tables[beside] = table
            start["source"] = _relative(beside if beside in tables else source.file or beside, folder)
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
        return {
            key: change(value) if key == "kwargs" else _with_kwargs(value, change) for key, value in content.items()
        }
    return [_with_kwargs(item, change) for item in content] if isinstance(content, list) else content


def _with_strings(content: Any, change: Callable[[str], str]) -> Any:
    if isinstance(content, dict):
        return {key: _with_strings(value, change) for key, value in content.items()}
    if isinstance(content, list):
        return [_with_strings(item, change) for item in content]
    return change(content) if isinstance(content, str) else content


def _kept_here(text: str) -> str:
    try:
        return placeholder_for(text)
    except UsageError:  # There is no place to keep it, and an agent plays without its task.
        return for_others(text)


def stored_task(task: "Task") -> dict[str, Any]:
    """Its settings as plain data, to compare with another's. A table shows only as a few words."""
    content: dict[str, Any] = _settings_of(task) | {"action_delay": task.action_delay}
    if table := content["action"].get("table"):
        content["action"]["table"] = f"{len(table)} actions (checksum {zlib.crc32(np.array(table, '<f4').data):08x})"
    for start in content["starts"].values():
        if isinstance(source := start.get("source"), StateSource):
            start["source"] = source.summary()
    try:
        nodes = _Dumper(io.StringIO(), sort_keys=False).represent_data(content)
    except yaml.representer.RepresenterError as error:
        raise _not_plain(error) from None
    plain: dict[str, Any] = yaml.constructor.SafeConstructor().construct_document(nodes)
    return plain


def _settings_of(task: "Task") -> dict[str, Any]:
    return {key: _stored(value) for key, value in task} | {"observation": _stored(tuple(task.padded_observation()))}


def _not_plain(error: Exception) -> UsageError:
    return UsageError(f"A hook's kwargs must be plain data to be saved, not {error.args[-1]!r:.200}")


def _hooks(task: "Task") -> Iterator[Hooked]:
    parts = (*task.observation, *task.rewards.values(), *task.starts.values(), *task.ends, *task.success.values())
    return (part for part in parts if isinstance(part, Hooked))


def _stored(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _stored(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return [_stored(item) for item in value]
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
