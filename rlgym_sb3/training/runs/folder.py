"""A run's folder, laid out as rl-zoo lays out its own."""

import hashlib
import os
import re
import shlex
import shutil
import sys
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from enum import Enum, auto
from pathlib import Path
from typing import Any

import filelock
import psutil
import yaml
from pydantic import ValidationError

from rlgym_sb3.common.atomic_files import SetAside, replace_patiently, write_whole
from rlgym_sb3.common.credentials import masked, with_credentials, with_placeholders, without_credentials_of
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.trust import is_signed_here, sign
from rlgym_sb3.common.validation import describe, require_version
from rlgym_sb3.common.yaml_file import Dumper, read_yaml
from rlgym_sb3.training.runs.record import FORMAT_VERSION, READABLE_VERSIONS, RunRecord

_LOCK = ".lock"
_SECONDS_TO_WAIT_FOR_A_SAVE = 600
_SECONDS_TO_FILL_A_FOLDER = 3600


class Provenance(Enum):
    ORIGINAL = auto()
    """It is the very folder that the user trained in, so any edit to it is theirs."""
    COPY = auto()
    """Its run.yml was written on this machine, and its other files may have been anywhere since."""
    ELSEWHERE = auto()


class DamagedRecordError(UsageError):
    """A run.yml that is missing or cannot be read, as opposed to one of a later format."""


class RunFolder(os.PathLike[str]):
    """Reads and writes the settings files of one run. While it is locked, it follows its folder through a rename."""

    def __init__(self, path: Path, env_id: str) -> None:
        self._path = path
        self.env_id = env_id
        self.aside = SetAside(self)
        self.record: RunRecord | None = None
        """As this process has stored it."""
        self.recovered: tuple[RunRecord, Provenance] | None = None
        """What takes the place of a damaged run.yml."""
        self._locks = ExitStack()
        self._lock_status: os.stat_result | None = None
        self._settings_files: dict[str, bytes] = {}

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
            _clear_drafts_of_runs(parent)
            folder = cls(draft := parent / f".{uuid.uuid4().hex}.partial", env_id)
            try:
                (draft / env_id).mkdir(parents=True)
                fill(folder)
                while True:
                    path = parent / f"{env_id}_{_last_number(parent, env_id) + 1}{suffix}"
                    try:
                        replace_patiently(draft, path)
                        folder._path = path
                        return folder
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

    @property
    def path(self) -> Path:
        if self._lock_status is not None and not _is_same_file(self._path / _LOCK, self._lock_status):
            self._follow(self._lock_status)
        return self._path

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def model_file(self) -> Path:
        return self.path / f"{self.env_id}.zip"

    @property
    def save_request(self) -> Path:
        return self.path / "save_now"

    def checkpoint_file(self, steps: int, subfolder: str = "") -> Path:
        return self.path / subfolder / f"rl_model_{steps}_steps.zip"

    def file(self, name: str) -> Path:
        """One of those that rl-zoo keeps in a folder named after the env."""
        return self.path / self.env_id / name

    def has(self, name: str) -> bool:
        """A power cut can leave a file empty, or full of zeros."""
        return (file := self.file(name)).is_file() and bool(file.read_bytes().strip(b"\0 \r\n"))

    def task_digest(self) -> str | None:
        return hashlib.sha256(self.file("task.yml").read_bytes()).hexdigest() if self.has("task.yml") else None

    def read_record(self) -> RunRecord:
        return self.recovered[0].model_copy(deep=True) if self.recovered else self._record_in_file()

    def read_config(self) -> dict[str, Any]:
        """config.yml, with the user's edits."""
        if not self.has("config.yml"):
            return self.read_record().settings
        if not isinstance(content := self._read_settings_file(file := self.file("config.yml")), dict):
            raise UsageError(f"{file} must have `key: value` lines")
        return dict(with_credentials(content))

    def provenance(self) -> Provenance:
        if self.recovered:
            return self.recovered[1]
        signatures = self.file("signature").read_bytes().split() if self.has("signature") else []
        for provenance, parts in self._signed_parts().items():
            if any(is_signed_here(signature, *parts) for signature in signatures):
                return provenance
        return Provenance.ELSEWHERE

    def write_record(self, record: RunRecord, arguments: Mapping[str, Any]) -> None:
        """Store what it takes to train this run again, or to resume it."""
        self._keep_what_was_edited()
        self.recovered = None
        self.record = record = record.model_copy(update={"format_version": FORMAT_VERSION})
        contents = {"config.yml": record.settings, "run.yml": record.model_dump(), "args.yml": arguments}
        for name, content in contents.items():
            self._write(name, as_yaml(with_placeholders(content)).encode())
        self._write("signature", b"\n".join(sign(*parts) for parts in self._signed_parts().values()))
        with self.file("command.txt").open("a", encoding="utf-8", errors="backslashreplace") as commands:
            commands.write(f"{shlex.join(masked(sys.orig_argv))}\n")
        files = (file for file in self.file("").iterdir() if file.suffix in (".yml", ".txt", "") and file.is_file())
        self._settings_files = {file.name: file.read_bytes() for file in files}

    def set_aside_edited(self, name: str, content: bytes) -> None:
        """Keeps the user's own wording of a settings file, with its comments, and without its credentials."""
        with write_whole(self.aside.place_for(self.file(name))) as draft:
            draft.write_bytes(content)
            text, settings = _text_of(draft), self._read_settings_file(draft)
            if (safe := without_credentials_of(settings, text)) != text:
                draft.write_text(safe, "utf-8")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system lets go of it when the process ends, however it does."""
        with self._locks:
            try:
                self._lock()
                yield
            finally:
                self._lock_status = None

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

    def _record_in_file(self) -> RunRecord:
        try:
            content = read_yaml(file := self.file("run.yml"))
        except UsageError as error:
            raise DamagedRecordError(str(error)) from None
        if isinstance(content, dict) and content.get("format_version", 1) not in READABLE_VERSIONS:
            require_version(file, content["format_version"], FORMAT_VERSION)
        try:
            return RunRecord.model_validate(with_credentials(content))
        except ValidationError as error:
            raise DamagedRecordError(f"{file} is damaged: {describe(error, RunRecord)}") from None

    def _read_settings_file(self, file: Path) -> Any:
        return read_yaml(file, is_format_1=self.read_record().format_version == 1)

    def _signed_parts(self) -> dict[Provenance, list[bytes]]:
        """No copy or archive can give a file the inode and the change time of another."""
        parts, status = [b"run", self.file("run.yml").read_bytes()], self.file("run.yml").stat()
        return {Provenance.ORIGINAL: [*parts, f"{status.st_ino} {status.st_ctime_ns}".encode()], Provenance.COPY: parts}

    def _keep_what_was_edited(self) -> None:
        if self.recovered and self.has("run.yml"):  # By another name, or its new place would be taken for a run.
            replace_patiently(self.file("run.yml"), self.aside.place_for(self.file("damaged_run.yml")))
        if self.has("config.yml"):
            settings = self.read_record().settings
            if _text_of(self.file("config.yml")) not in (as_yaml(settings), as_yaml(with_placeholders(settings))):
                self.set_aside_edited("config.yml", self.file("config.yml").read_bytes())

    def _write(self, name: str, content: bytes) -> None:
        with write_whole(self.file(name)) as draft:
            draft.write_bytes(content)

    def _lock(self) -> None:
        lock = filelock.FileLock(self._path / _LOCK)
        try:
            lock.acquire(timeout=0.5)  # for one that only looks
        except filelock.Timeout:
            raise UsageError(f"another process is training {self._path}") from None
        except OSError as error:
            raise UsageError(f"cannot write in {self._path}: {error.strerror}") from None
        self._locks.callback(lock.release)
        self._lock_status = (self._path / _LOCK).stat()

    def _follow(self, lock: os.stat_result) -> None:
        """The lock is open, so the system knows where it is."""
        old, self._lock_status = self._path, None
        places = (Path(file.path) for file in psutil.Process().open_files())
        if moved := next((place for place in places if _is_same_file(place, lock)), None):
            self._path, self._lock_status = moved.parent, lock
            return
        record = self.file("run.yml")
        if not (record.is_file() and record.read_bytes() == self._settings_files.get(record.name)):
            try:
                self._path = self.create(old.parents[1], old.parent.name, self.env_id, self._refill).path
            except UsageError:  # Whoever writes finds the same obstacle, and the next one tries again.
                self._lock_status = lock
                return
            warnings.warn(f"{old} is gone, so the run goes on in a new folder, {self._path}.", stacklevel=1)
        self._lock()

    def _refill(self, draft: "RunFolder") -> None:
        for name, content in self._settings_files.items():
            draft._write(name, content)

    def _is_being_trained(self) -> bool:
        try:
            with filelock.FileLock(self.path / _LOCK, timeout=0):
                return False
        except filelock.Timeout:
            return True


def _is_same_file(path: Path, status: os.stat_result) -> bool:
    try:
        return os.path.samestat(path.stat(), status)
    except OSError:
        return False


def _text_of(file: Path) -> str:
    return file.read_text("utf-8", "replace")


def _clear_drafts_of_runs(parent: Path) -> None:
    """Those of processes that were killed."""
    for draft in parent.glob(f".{'[0-9a-f]' * 32}.partial"):
        with suppress(OSError):
            if time.time() - draft.stat().st_mtime > _SECONDS_TO_FILL_A_FOLDER:
                shutil.rmtree(draft)


def _last_number(parent: Path, env_id: str) -> int:
    taken = (re.fullmatch(rf"{re.escape(env_id)}_([0-9]+)(_.{{36}})?", run.name, re.I) for run in parent.iterdir())
    return max((int(found[1]) for found in taken if found), default=0)


def as_yaml(content: Mapping[str, Any]) -> str:
    """A key to a line, with each list or dict of plain values on one line."""
    text = ""
    for key, value in content.items():
        style = None if isinstance(value, dict | list) else False
        text += yaml.dump({key: value}, Dumper=Dumper, default_flow_style=style, sort_keys=False, width=120)
    return text
