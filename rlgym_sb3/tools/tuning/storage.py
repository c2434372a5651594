"""Opens Optuna's storage, with locks that its tuners share and that the system releases when one dies."""

import hashlib
import json
import logging
import os
import sqlite3
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import filelock
import optuna
import sqlalchemy
from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from sqlalchemy import func, select

from rlgym_sb3.common.credentials import masked
from rlgym_sb3.common.errors import TrainingError, UsageError, missing_extra
from rlgym_sb3.tools.tuning.journal import Journal

_SQLITE = "sqlite:///"
_JOURNAL = ".log"  # as in rl-zoo
_SECONDS_TO_CONNECT = 10
_SECONDS_TO_WAIT_FOR_SQLITE = 60
# The server then drops a machine that has lost power within two minutes, and with it its locks.
_KEEPALIVES = {"tcp_keepalives_idle": "60", "tcp_keepalives_interval": "10", "tcp_keepalives_count": "6"}
_FAULTS = (sqlalchemy.exc.SQLAlchemyError, optuna.exceptions.StorageInternalError, json.JSONDecodeError)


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
        if (
            url is None
            or url.get_backend_name() not in ("postgresql", "postgres")
            or "@" in f"{url.host}{url.database}"
        ):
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
        locks: Locks = _FileLocks(place.resolve().with_name(f".{place.resolve().name}.locks"))
        assert isinstance(locks, _FileLocks)
        stack.callback(locks.close)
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
