"""Writes files that a crash cannot leave half written."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def write_whole(file: Path) -> Iterator[Path]:
    """Gives a path to write to, which takes the place of `file` once it is on the disk."""
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{file.stem}.partial{file.suffix}")
    try:
        yield draft
        flush_to_disk(draft)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def flush_to_disk(file: Path) -> None:
    """Or a power cut could leave the new name on an empty file."""
    with file.open("r+b") as stream:  # Windows flushes only what is open for writing.
        os.fsync(stream.fileno())
