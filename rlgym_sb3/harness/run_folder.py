"""A run's folder, laid out as rl-zoo lays out its own."""

import hashlib
import os
import re
import shlex
import shutil
import sys
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import filelock
import yaml
from pydantic import BaseModel, ValidationError

from rlgym_sb3.credentials import masked
from rlgym_sb3.errors import UsageError
from rlgym_sb3.validation import describe, require_version
from rlgym_sb3.whole_files import write_whole
from rlgym_sb3.yaml_file import Dumper, read_yaml

FORMAT_VERSION = 1

_SECONDS_TO_WAIT_FOR_A_SAVE = 600


class Record(BaseModel):
    """run.yml. Its paths are relative to the run, so that a project can be moved as a whole."""

    format_version: Literal[1] = 1
    algo: str
    env: str
    seed: int
    tracking_id: str
    working_folder: str
    """Where `env` and the names in the settings are looked for."""
    first_step: int = 0
    """The step count of the agent that it began from."""
    trained_agent: str | None = None
    teacher: str | None = None
    conf_file: str | None = None
    """None where edits to it are not followed."""
    entry: dict[str, Any] = {}
    """As it was last read, to tell what has been edited since."""
    settings: dict[str, Any] = {}
    """config.yml as it was last written, likewise."""
    task: dict[str, Any] | None = None
    """What `env` and `env_kwargs` last gave, likewise."""
    task_digest: str | None = None
    """That of task.yml as it was written from that task."""
    versions: dict[str, str] = {}
    machines: list[str] = []
    """Each that it has trained on."""


@dataclass(frozen=True)
class RunFolder:
    path: Path
    env_id: str

    @classmethod
    def create(
        cls, log_folder: Path, algo: str, env_id: str, fill: Callable[["RunFolder"], None], has_uuid: bool = False
    ) -> "RunFolder":
        """Take `<log_folder>/<algo>/<env_id>_<n>` with the next number, even if other runs are starting too.

        It is filled under another name, so that a run is never there without its settings.
        """
        parent, suffix = log_folder.resolve() / algo, f"_{uuid.uuid4()}" if has_uuid else ""
        try:
            parent.mkdir(parents=True, exist_ok=True)
            draft = parent / f".{uuid.uuid4().hex}.partial"
            try:
                (draft / env_id).mkdir(parents=True)
                fill(cls(draft, env_id))
                while True:
                    path = parent / f"{env_id}_{_last_number(parent, env_id) + 1}{suffix}"
                    try:
                        return cls(draft.rename(path), env_id)
                    except OSError:  # No system renames onto a folder that has files.
                        if not path.exists():
                            raise
            finally:
                shutil.rmtree(draft, ignore_errors=True)
        except OSError as error:
            raise UsageError(f"cannot make a run folder in {log_folder}: {error.strerror}") from None

    @classmethod
    def holding(cls, path: Path) -> "RunFolder | None":
        """The run that is `path`, or that has it as a checkpoint or an agent."""
        path = path.expanduser().resolve()
        for folder in (path, *path.parents[:3]) if path.exists() else ():
            if record := next(folder.glob("*/run.yml"), None):
                return cls(folder, record.parent.name)
        return None

    @classmethod
    def find(cls, path: Path) -> "RunFolder":
        if (folder := cls.holding(path)) is None:
            reason = "is not a run, which has <env>/run.yml" if path.expanduser().exists() else "does not exist"
            raise UsageError(f"{path} {reason}. To start a new run from another model, use -i.")
        return folder

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def model_file(self) -> Path:
        return self.path / f"{self.env_id}.zip"

    @property
    def save_request(self) -> Path:
        return self.path / "save_now"

    def file(self, name: str) -> Path:
        """One of those that rl-zoo keeps in a folder named after the env."""
        return self.path / self.env_id / name

    def relative(self, path: Path) -> str:
        """Windows has no way from one drive to another."""
        path = path.resolve()
        return (
            f"./{Path(os.path.relpath(path, self.path)).as_posix()}"
            if path.anchor == self.path.anchor
            else path.as_posix()
        )

    def task_digest(self) -> str:
        return hashlib.sha256(self.file("task.yml").read_bytes()).hexdigest()

    def read_record(self) -> Record:
        content = read_yaml(file := self.file("run.yml"))
        if isinstance(content, dict):
            require_version(file, content.get("format_version"), FORMAT_VERSION)
        try:
            return Record.model_validate(content)
        except ValidationError as error:
            raise UsageError(f"{file} is damaged: {describe(error, Record)}") from None

    def write_record(self, record: Record, arguments: Mapping[str, Any]) -> None:
        """Store what it takes to train this run again, or to resume it."""
        for name, content in {
            "config.yml": record.settings,
            "run.yml": record.model_dump(),
            "args.yml": arguments,
        }.items():
            with write_whole(self.file(name)) as draft:
                draft.write_text(as_yaml(content), "utf-8")
        with self.file("command.txt").open("a", encoding="utf-8", errors="backslashreplace") as commands:
            commands.write(f"{shlex.join(map(masked, sys.orig_argv))}\n")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system lets go of it when the process ends, however it does."""
        lock = filelock.FileLock(self.path / ".lock")
        try:
            lock.acquire(timeout=0.5)  # for one that only looks
        except filelock.Timeout:
            raise UsageError(f"another process is training {self.path}") from None
        except OSError as error:
            raise UsageError(f"cannot write in {self.path}: {error.strerror}") from None
        try:
            yield
        finally:
            lock.release()

    def ask_to_save(self) -> None:
        """Returns once the process that trains it has saved."""
        if not self._is_being_trained():
            raise UsageError(f"no process is training {self.path}")
        self.save_request.touch()
        deadline = time.monotonic() + _SECONDS_TO_WAIT_FOR_A_SAVE
        while self.save_request.exists():
            if time.monotonic() > deadline or not self._is_being_trained():
                raise UsageError(f"the process that trains {self.path} has not saved")
            time.sleep(0.1)

    def _is_being_trained(self) -> bool:
        try:
            with filelock.FileLock(self.path / ".lock", timeout=0):
                return False
        except filelock.Timeout:
            return True


def _last_number(parent: Path, env_id: str) -> int:
    taken = (re.fullmatch(rf"{re.escape(env_id)}_([0-9]+)(_.{{36}})?", own.name, re.I) for own in parent.iterdir())
    return max((int(found[1]) for found in taken if found), default=0)


def as_yaml(content: Mapping[str, Any]) -> str:
    """A key to a line, with each list or dict of plain values on one line."""
    text = ""
    for key, value in content.items():
        style = None if isinstance(value, dict | list) else False
        text += yaml.dump({key: value}, Dumper=Dumper, default_flow_style=style, sort_keys=False, width=120)
    return text
