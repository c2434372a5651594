"""Adds to a log's file, whose folder may be renamed and whose disk may be full for a while."""

import os
from contextlib import suppress
from pathlib import Path

_HEAD_BYTES = 4096


class LogFile:
    """It is open only during a write."""

    def __init__(self, folder: os.PathLike[str], name: str) -> None:
        self._folder, self._name = folder, name
        self.accept_as_it_is()

    @property
    def path(self) -> Path:
        return Path(self._folder, self._name)

    def is_as_left(self) -> bool:
        """False once another program has deleted it or saved it again."""
        return self._look() == (self._size, self._head)

    def accept_as_it_is(self) -> None:
        self._size, self._head = self._look()

    def append(self, content: bytes) -> None:
        """All of it or, with an OSError, none of it."""
        try:
            with self.path.open("ab") as stream:
                stream.write(content)
        except OSError:
            with suppress(OSError):
                if self._size:
                    os.truncate(self.path, self._size)
                elif self.path.is_file():
                    self.path.unlink()  # SB3's readers fail on an empty file.
            raise
        self._size, self._head = self._size + len(content), (self._head + content[:_HEAD_BYTES])[:_HEAD_BYTES]

    def _look(self) -> tuple[int, bytes]:
        try:
            with self.path.open("rb") as stream:
                size = os.fstat(stream.fileno()).st_size
                return size, stream.read(min(size, _HEAD_BYTES))
        except FileNotFoundError:
            return 0, b""
