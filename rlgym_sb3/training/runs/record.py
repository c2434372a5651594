"""run.yml: what a run is, how its settings and its env were when it last started, and which project it belongs to."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Final, Literal

from pydantic import BaseModel

from rlgym_sb3.agents.public_bots.names import PublicBotName
from rlgym_sb3.common.importing import locate, searching, users_modules
from rlgym_sb3.common.yaml_file import read_yaml
from rlgym_sb3.tasks.files import names_a_file

FORMAT_VERSION: Final = 2
READABLE_VERSIONS: Final = (1, 2)


class RunRecord(BaseModel):
    """Its paths are relative to the run, so that a project can be moved as a whole.

    The defaults of the fields that version 2 added give a run of version 1 the meaning that it had.
    """

    format_version: Literal[1, 2] = FORMAT_VERSION
    algo: str
    env: str
    seed: int
    tracking_id: str
    working_folder: str
    """Where `env` and the names in the settings are looked for."""
    project: list[str] = []
    """Marks by which the working folder is told from another project's."""
    sources: dict[str, str] = {}
    """A digest of each of the user's files that it was trained with, by its path from the working folder."""
    first_step: int = 0
    """The step count of the agent that it began from."""
    schedules_start: int = 0
    """The step count from which the user's schedules and stages count."""
    shipped_schedules: dict[str, Any] | None = None
    """Those that came with the package. They count from step 0, so that they go on after `-i`."""
    trained_agent: str | None = None
    teacher: str | None = None
    public_teacher: PublicBotName | None = None
    """The public bot behind `teacher` or `trained_agent`, whose licence the run's agents have."""
    conf_file: str | None = None
    """None where edits to it are not followed."""
    bases: list[str] = []
    """The tasks whose hyperparameters its own inherited."""
    entry: dict[str, Any] = {}
    """As it was last read, to tell what has been edited since."""
    settings: dict[str, Any] = {}
    """config.yml as it was last written, likewise."""
    task: dict[str, Any] | None = None
    """What `env` and `env_kwargs` last gave, likewise."""
    overridden_in_task: dict[str, Any] = {}
    """What `env` alone last gave for each key of `env_kwargs`, likewise."""
    task_digest: str | None = None
    """That of task.yml as it was written from that task."""
    env_summary: dict[str, Any] | None = None
    """The env's own weights, and a factory's engine and parts."""
    versions: dict[str, str] = {}
    machines: list[str] = []
    """Each that it has trained on."""


def relative(path: Path, folder: Path) -> str:
    """Windows has no way from one drive to another."""
    path = path.resolve()
    return f"./{Path(os.path.relpath(path, folder)).as_posix()}" if path.anchor == folder.anchor else path.as_posix()


def marks_of(folder: Path) -> list[str]:
    """Its place, and its identity on the disk, which it keeps when it is renamed or moved there."""
    status = folder.stat()
    return [_digest(os.fsencode(folder)), _digest(f"{status.st_dev} {status.st_ino}".encode())]


def is_project_of(record: RunRecord, folder: Path) -> bool:
    return not record.project or not set(record.project).isdisjoint(marks_of(folder))


def working_folder_of(run: Path, record: RunRecord) -> Path:
    """If the run has been moved away from its files, the present folder may be the one that has them."""
    stored, present = (run / record.working_folder).resolve(), Path.cwd()
    if not stored.is_dir():
        return present
    within = (stored / name for name in record.sources if ".." not in Path(name).parts)
    is_a_project = is_project_of(record, stored) or any(file.is_file() for file in within)
    return present if not is_a_project and is_project_of(record, present) else stored


def task_files(env: str, seen: tuple[Path, ...] = ()) -> list[Path]:
    """The file that `env` names, if it is one, and those that it is built on."""
    if not names_a_file(env) or (file := locate(env)) in seen or not file.is_file():
        return []
    base = content.get("base") if isinstance(content := read_yaml(file), dict) else None
    with searching(file.parent):
        return [file, *(task_files(base, (*seen, file)) if isinstance(base, str) else ())]


def sources_in_use(home: Path, files: Iterable[Path]) -> dict[str, str]:
    """The digests of `files`, and of the user's modules that have been imported."""
    modules = [module for name, module in users_modules().items() if name != "__main__"]
    paths = {*files, *(Path(vars(module).get("__file__") or "") for module in modules)}
    return {relative(path, home): _digest_of(path) for path in sorted(paths) if path.is_file()}


def changed_sources(record: RunRecord, home: Path) -> list[Path]:
    files = {(home / name).resolve(): digest for name, digest in record.sources.items()}
    return [file for file, digest in files.items() if file.is_file() and _digest_of(file) != digest]


def _digest_of(file: Path) -> str:
    return _digest(file.read_bytes().replace(b"\r\n", b"\n"))  # git changes the ends of lines from system to system


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
