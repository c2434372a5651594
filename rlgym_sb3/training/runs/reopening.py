"""Opens a run to resume it: restores a damaged run.yml, finds its project, and checks that its code is trusted."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.importing import locate, searching
from rlgym_sb3.common.yaml_file import read_yaml
from rlgym_sb3.tasks.files import names_a_file
from rlgym_sb3.training.checkpoints.checkpoint import Checkpoint
from rlgym_sb3.training.config.entries import names_a_module, shipped_file
from rlgym_sb3.training.runs.folder import DamagedRecordError, Provenance, RunFolder
from rlgym_sb3.training.runs.record import (
    RunRecord,
    changed_sources,
    is_project_of,
    relative,
    task_files,
    working_folder_of,
)
from rlgym_sb3.training.runs.trust import admit, code_named_by, hooks_in_task_file, hooks_named_by, is_users_run


def find_run(path: Path) -> RunFolder:
    """Its checkpoints show it to be a run, even if it has lost its run.yml."""
    place = path.expanduser().resolve()
    if RunFolder.holding(path) is None and (checkpoint := Checkpoint.latest_of(place)):
        ids = [checkpoint.state.env_id, *(file.parent.name for file in place.glob("*/args.yml"))]
        if env_id := next((name for name in ids if name and name == Path(name).name != ".."), None):
            return RunFolder(place, env_id)
    return RunFolder.find(path)


def record_now(folder: RunFolder, given: Mapping[str, Any]) -> RunRecord:
    """The run's, with absolute paths, and with the `env` and the `conf_file` that the command gives."""
    record = _read_or_restore(folder)
    for key in ("algo", "seed"):
        if given.get(key) not in (None, stored := getattr(record, key)):
            raise UsageError(f"the run's {key} is {stored}. For another, start a new run from it with -i.")
    home, env, conf_file = working_folder_of(folder.path, record), given.get("env"), given.get("conf_file")
    is_at_home = is_project_of(record, home)
    record.conf_file = _named_conf_file(conf_file) if conf_file else _stored_conf_file(folder, record, home)
    # In its own project, a command that repeats the run's env means the run's.
    is_env_given = env is not None and not (env == record.env and is_at_home and is_users_run(folder))
    with searching(home):
        names = _code_of(folder, record, with_env=not is_env_given, with_conf_file=not conf_file)
        modules_folder = admit(folder, list(names))
        if not is_at_home:
            _require_same_files(folder, record, home, is_env_given, bool(conf_file))
        if is_env_given:
            record.task = record.task if env == record.env and is_users_run(folder) else None
            record.env, modules_folder = str(env), Path.cwd()
        elif modules_folder != home and names_a_file(record.env):
            record.env = relative(locate(record.env), modules_folder)
    record.working_folder = str(modules_folder)
    return record


def _read_or_restore(folder: RunFolder) -> RunRecord:
    try:
        return folder.read_record()
    except DamagedRecordError as error:
        if (checkpoint := Checkpoint.latest_of(folder)) is None:
            raise UsageError(f"{error}, and the run has no checkpoint to restore it from") from None
        warnings.warn(f"{error!s:.300}. It is restored from {checkpoint.file.name}.", stacklevel=2)
        provenance = Provenance.COPY if checkpoint.is_signed_here() else Provenance.ELSEWHERE
        folder.recovered = (checkpoint.record(_env_last_given(folder)), provenance)
        return folder.read_record()


def _env_last_given(folder: RunFolder) -> str:
    """The run's id stands for a registered env, but not for a factory or a file."""
    with suppress(UsageError, LookupError, TypeError):
        return str(read_yaml(folder.file("args.yml"))["env"] or folder.env_id)
    return folder.env_id


def _named_conf_file(name: str) -> str:
    if names_a_module(name):
        return name
    if not (file := Path(name).expanduser().resolve()).is_file():
        raise UsageError(f"{name}: No such file")
    return str(file)


def _stored_conf_file(folder: RunFolder, record: RunRecord, home: Path) -> str | None:
    if record.conf_file is None or "/" not in record.conf_file:
        return record.conf_file
    file, home_then = ((folder.path / name).resolve() for name in (record.conf_file, record.working_folder))
    # It stays with its project, wherever the run has gone.
    is_left_behind = home != home_then and file.anchor == home_then.anchor and not Path(record.conf_file).is_absolute()
    file = (home / relative(file, home_then)).resolve() if is_left_behind else file
    # An upgrade changes the shipped file, and that is no edit of the user's.
    return None if file == shipped_file(record.algo).resolve() else str(file)


def _code_of(folder: RunFolder, record: RunRecord, with_env: bool, with_conf_file: bool) -> Iterator[str]:
    """All that the resume would import, but for what the command itself names."""
    for settings in (folder.read_config(), record.settings):
        yield from code_named_by(settings)
    if with_env:
        yield from (*code_named_by({}, record.env), *hooks_in_task_file(folder), *hooks_named_by(record.task))
    if with_conf_file and (file := record.conf_file) is not None:
        if file.endswith(".py") or names_a_module(file):
            yield file
        elif Path(file).is_file() and isinstance(entries := read_yaml(Path(file)), dict):
            for entry in entries.values():
                if isinstance(entry, dict):
                    yield from code_named_by(entry)


def _require_same_files(
    folder: RunFolder, record: RunRecord, home: Path, is_env_given: bool, has_conf_file: bool
) -> None:
    """The project may be a copy of the run's own, or another that has files of the same names."""
    conf_file = Path(record.conf_file or "")
    in_use = [conf_file, *task_files(record.env)]
    others = [file for file in changed_sources(record, home) if file.suffix == ".py" or file in in_use]
    unnamed = [file for file in others if not (has_conf_file if file == conf_file else is_env_given)]
    if unnamed:
        flags = {f"--conf-file {file}" if file == conf_file else f"--env {record.env}" for file in unnamed}
        raise UsageError(
            f"{folder.path} was trained in another folder than {home}, and with other contents in "
            f"{', '.join(relative(file, home) for file in unnamed)}. Move the run back to its project or, if these are "
            f"the files to train with, name them from there: {' '.join(sorted(flags))}"
        )
