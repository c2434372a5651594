"""Tells the project that a run was trained in from another that has files of the same names."""

import hashlib
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from rlgym_sb3.common.importing import locate, searching
from rlgym_sb3.common.user_modules import is_users_own
from rlgym_sb3.common.yaml_file import read_yaml
from rlgym_sb3.tasks.files import names_a_file
from rlgym_sb3.training.runs.record import RunRecord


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
    modules = [own for name, own in list(sys.modules.items()) if name != "__main__" and is_users_own(own)]
    paths = {*files, *(Path(vars(module).get("__file__") or "") for module in modules)}
    return {relative(path, home): _digest_of(path) for path in sorted(paths) if path.is_file()}


def changed_sources(record: RunRecord, home: Path) -> list[Path]:
    files = {(home / name).resolve(): digest for name, digest in record.sources.items()}
    return [file for file, digest in files.items() if file.is_file() and _digest_of(file) != digest]


def _digest_of(file: Path) -> str:
    return _digest(file.read_bytes().replace(b"\r\n", b"\n"))  # git changes the ends of lines from system to system


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
