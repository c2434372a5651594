"""Opens Optuna's storage, with locks that its tuners share and that the system releases when one dies."""

import hashlib
import json
import logging
import os
import shutil
import sqlite3
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import filelock
import optuna
import sqlalchemy
from optuna.exceptions import StorageInternalError
from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock
from sqlalchemy import func, select

from rlgym_sb3.common.atomic_files import SetAside, write_whole
from rlgym_sb3.common.credentials import masked
from rlgym_sb3.common.errors import TrainingError, UsageError, missing_extra

_SQLITE = "sqlite:///"
_JOURNAL = ".log"  # as in rl-zoo
_SECONDS_TO_CONNECT = 10
_SECONDS_TO_WAIT_FOR_SQLITE = 60
# The server then drops a machine that has lost power within two minutes, and with it its locks.
_KEEPALIVES = {"tcp_keepalives_idle": "60", "tcp_keepalives_interval": "10", "tcp_keepalives_count": "6"}
_FAULTS = (sqlalchemy.exc.SQLAlchemyError, optuna.exceptions.StorageInternalError, json.JSONDecodeError)
_RECORD_START = b'{"op_code":'


@dataclass(frozen=True, repr=False)
class Address:
    place: Path | sqlalchemy.URL

    @classmethod
    def read(cls, storage: str | os.PathLike[str] | None, log_folder: Path) -> "Address":
        if not isinstance(storage, str | os.PathLike | None):
            raise UsageError("storage is a file or a postgresql:// URL")
        text = os.fspath(storage or log_folder / "studies" / "studies.db").removeprefix(_SQLITE)
        if "://" not in text and masked(text) == text and not text.startswith("postgres:"):
            return cls(Path(text).expanduser().absolute())
        url = None
        with suppress(sqlalchemy.exc.ArgumentError, ValueError):  # Its message may quote the password.
            url = sqlalchemy.make_url(text)
        if not url or url.get_backend_name() not in ("postgresql", "postgres") or "@" in f"{url.host}{url.database}":
            raise UsageError(
                "--storage is a file, or postgresql://user@host:port/database. Give a password in PGPASSWORD, "
                "or after the user and a colon, with its @ and / written %40 and %2F."
            )
        if find_spec("psycopg") is None:
            raise missing_extra("PostgreSQL", "postgresql")
        return cls(url.set(drivername="postgresql+psycopg"))

    def __str__(self) -> str:
        """Without a password."""
        if isinstance(self.place, Path):
            return str(self.place)
        secrets = [key for key in self.place.query if "password" in key.lower()]
        return self.place._replace(password=None).difference_update_query(secrets).render_as_string()

    @property
    def for_dashboard(self) -> str:
        is_sqlite = isinstance(self.place, Path) and self.place.suffix != _JOURNAL
        return sqlalchemy.URL.create("sqlite", database=str(self)).render_as_string() if is_sqlite else str(self)


class Locks(ABC):
    """Each has a name. Whoever holds one must not ask for it again."""

    @abstractmethod
    def take(self, name: str, wait: bool = False) -> bool: ...

    @abstractmethod
    def release(self, name: str) -> None: ...

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Within it, no other tuner begins or ends a trial. Every other lock is taken and released within it."""
        self.take("", wait=True)
        try:
            yield
        finally:
            self.release("")


class _FileLocks(Locks):
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._held: dict[str, filelock.BaseFileLock] = {}

    def take(self, name: str, wait: bool = False) -> bool:
        lock = filelock.FileLock(self._folder / _digest(name).hex())
        try:
            lock.acquire(blocking=wait, poll_interval=0.01)
        except filelock.Timeout:
            return False
        except OSError as error:
            raise optuna.exceptions.StorageInternalError from error
        self._held[name] = lock
        return True

    def release(self, name: str) -> None:
        lock = self._held.pop(name)
        lock.release()
        if name:  # Another tuner may have the turn's file open, as it waits.
            Path(lock.lock_file).unlink(missing_ok=True)

    def close(self) -> None:
        while self._held:
            self._held.popitem()[1].release()


class _AdvisoryLocks(Locks):
    def __init__(self, connection: sqlalchemy.Connection) -> None:
        self._connection = connection
        for name, value in _KEEPALIVES.items():
            connection.execute(select(func.set_config(name, value, False)))

    def take(self, name: str, wait: bool = False) -> bool:
        function = func.pg_advisory_lock if wait else func.pg_try_advisory_lock
        return bool(self._connection.scalar(select(function(self._key(name)))) or wait)

    def release(self, name: str) -> None:
        self._connection.execute(select(func.pg_advisory_unlock(self._key(name))))

    def _key(self, name: str) -> sqlalchemy.Cast[int]:
        return sqlalchemy.cast(int.from_bytes(_digest(name), "big", signed=True), sqlalchemy.BigInteger)


@dataclass(frozen=True)
class Storage:
    address: Address
    trials: BaseStorage
    locks: Locks


@contextmanager
def open_storage(address: Address) -> Iterator[Storage]:
    with ExitStack() as stack:
        stack.callback(optuna.logging.set_verbosity, optuna.logging.get_verbosity())
        optuna.logging.set_verbosity(logging.WARNING)
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
        try:
            storage = _open(address, stack)
        except (*_FAULTS, OSError, RuntimeError, ValueError, KeyError, TypeError) as error:
            raise UsageError(f"cannot open the storage {address}: {_reason(error)}") from None
        try:
            yield storage
        except _FAULTS as error:
            raise TrainingError(
                f"the storage {address} has failed: {_reason(error)}. The same command goes on from its last trial."
            ) from None


def _open(address: Address, stack: ExitStack) -> Storage:
    if isinstance(place := address.place, Path):
        if place.is_dir():
            raise ValueError("it is a folder, not a file")
        folder = place.resolve().with_name(f".{place.resolve().name}.locks")
        locks: Locks = stack.enter_context(closing(_FileLocks(folder)))
        if place.suffix == _JOURNAL:
            return Storage(address, JournalStorage(Journal(place)), locks)
        # The path stays out of the URL, where a ? or a brace in it would mean something.
        url = f"{_SQLITE}study"
        arguments: dict[str, object] = {"creator": lambda: sqlite3.connect(place, _SECONDS_TO_WAIT_FOR_SQLITE)}
    else:
        place = place.update_query_dict({"connect_timeout": str(_SECONDS_TO_CONNECT), **place.query})
        engine = sqlalchemy.create_engine(place, isolation_level="AUTOCOMMIT", poolclass=sqlalchemy.NullPool)
        locks = _AdvisoryLocks(stack.enter_context(engine.connect()))
        url, arguments = place.render_as_string(hide_password=False), {"pool_pre_ping": True}
    with locks.turn():  # Two tuners would both create the tables.
        database = RDBStorage(url, arguments)
    stack.callback(database.engine.dispose)
    stack.callback(database.remove_session)
    return Storage(address, database, locks)


def _digest(name: str) -> bytes:
    return hashlib.sha256(f"rlgym_sb3 {name}".encode()).digest()[:8]


def _reason(error: BaseException) -> str:
    """The driver's own first line, without the statement that SQLAlchemy adds."""
    while error.__cause__ is not None:
        error = error.__cause__
    return str(masked(str(getattr(error, "strerror", None) or error).strip().partition("\n")[0]))


class Journal(JournalFileBackend):
    """Optuna's journal, which a full disk or a crash cannot leave unreadable.

    A write that fails leaves the first part of a line. Optuna would add the next record to that line, and then never
    read beyond it.
    """

    def __init__(self, file: Path) -> None:
        self._file, lock = file.resolve(), _TruncatingLock(file)
        super().__init__(str(file), lock)
        with self._file.open("rb") as lines:
            first = lines.readline()
            # Any other file of one line would be taken for a write that had failed.
            if not (_RECORD_START.startswith(first[: len(_RECORD_START)]) or _records_in(first)):
                raise ValueError("it is not one of Optuna's journals")
            lines.seek(0)
            is_damaged = any(line.endswith(b"\n") and not _is_record(line) for line in lines)
        if is_damaged:
            lock.acquire()
            try:
                self._repair()
            finally:
                lock.release()

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        try:
            super().append_logs(logs)
        except OSError as error:
            raise StorageInternalError from error

    def _repair(self) -> None:
        """The lines before the first damaged one stay as they are, and no running tuner has read further."""
        copy = SetAside(self._file.parent).copy(self._file)
        with write_whole(self._file) as draft, self._file.open("rb") as lines, draft.open("wb") as mended:
            for line in lines:
                mended.writelines([line] if _is_record(line) else _records_in(line))
            shutil.copymode(self._file, draft)
        warnings.warn(
            f"{self._file} had records that were cut short, and is mended. The original is {copy}.", stacklevel=1
        )


class _TruncatingLock(JournalFileOpenLock):
    """Whoever holds it finds the journal without an unfinished line, and leaves it so."""

    def __init__(self, file: Path) -> None:
        super().__init__(str(file))
        self._journal = file

    def acquire(self) -> bool:
        super().acquire()
        try:
            self._cut_unfinished_line()
        except OSError:
            super().release()
            raise
        return True

    def release(self) -> None:
        with suppress(OSError):  # The next holder tries again.
            self._cut_unfinished_line()
        super().release()

    def _cut_unfinished_line(self) -> None:
        """No reader has taken it for a record, and its writer has been told of the failure or is dead."""
        with self._journal.open("r+b") as stream:
            if size := stream.seek(0, os.SEEK_END):
                stream.seek(size - 1)
                if stream.read(1) != b"\n":
                    stream.seek(0)
                    stream.truncate(sum(len(line) for line in stream if line.endswith(b"\n")))


def _is_record(text: bytes) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


def _records_in(line: bytes) -> list[bytes]:
    """The whole ones, each as a line."""
    pieces = (_RECORD_START + piece.rstrip() for piece in line.split(_RECORD_START)[1:])
    return [piece + b"\n" for piece in pieces if _is_record(piece)]
