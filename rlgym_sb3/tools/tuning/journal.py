"""Optuna's journal, which a full disk or a crash cannot leave unreadable.

A write that fails leaves the first part of a line. Optuna would add the next record to that line, and then never read
beyond it.
"""

import json
import os
import shutil
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from optuna.exceptions import StorageInternalError
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock

from rlgym_sb3.common.atomic_files import SetAside, write_whole

_START = b'{"op_code":'


class Journal(JournalFileBackend):
    def __init__(self, file: Path) -> None:
        self._file, lock = file.resolve(), _TidyLock(file)
        super().__init__(str(file), lock)
        with self._file.open("rb") as lines:
            first = lines.readline()
            # Any other file of one line would be taken for a write that had failed.
            if not (_START.startswith(first[: len(_START)]) or _records_in(first)):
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


class _TidyLock(JournalFileOpenLock):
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
    pieces = (_START + piece.rstrip() for piece in line.split(_START)[1:])
    return [piece + b"\n" for piece in pieces if _is_record(piece)]
