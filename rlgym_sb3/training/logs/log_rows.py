"""The rows of progress.csv and of the monitor files: one to a line, in UTF-8, with commas. It loads no torch."""

import csv
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from pathlib import Path
from typing import Any, TextIO

from rlgym_sb3.common.atomic_files import write_whole
from rlgym_sb3.common.set_aside import SetAside


class ForeignLogError(Exception):
    """The file is not in the form in which it was written. The message goes after its name."""


def open_rows(file: Path, errors: str = "strict") -> TextIO:
    return file.open(encoding="utf-8-sig", errors=errors, newline="")


def cells_of(line: str) -> list[str] | None:
    """None for a line that a crash has cut short or damaged."""
    if not line.endswith(("\n", "\r")) or "\0" in line:
        return None
    if '"' not in line:  # Splitting is three times as quick as the reader.
        return line.rstrip("\r\n").split(",")
    try:
        return next(csv.reader([line], strict=True))
    except csv.Error:
        return None


def rows_of(lines: Iterable[str], width: int) -> Iterator[list[str] | None]:
    """None for each damaged line. A spreadsheet may leave out the empty cells at the end of a row."""
    for cells in map(cells_of, lines):
        yield None if cells is None or len(cells) > width else cells + [""] * (width - len(cells))


def number_in(cell: str, key: str, line_number: int) -> float:
    """NaN for an empty cell."""
    try:
        return float(cell) if cell.strip() else math.nan
    except ValueError:
        raise ForeignLogError(f"has {cell!r:.40} for {key} in line {line_number}, which is no plain number") from None


def as_lines(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode(errors="backslashreplace")


def as_cell(value: Any) -> Any:
    """Text stays on one line, and a spreadsheet does not take it for a formula."""
    if isinstance(value, str):
        value = " ".join(value.splitlines())
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
    return value


def take_out(file: Path, header_lines: int, is_taken: Sequence[int], aside: SetAside) -> Path | None:
    """Moves rows to a file of the same name and header in `aside`, which it returns if there are any.

    :param is_taken: For each line after the header.
    """
    if not any(is_taken):
        return None
    place = aside.place_for(file)
    # In this order, so that a crash between the two loses nothing.
    for target, is_written in ((place, is_taken), (file, (not taken for taken in is_taken))):
        with write_whole(target) as draft, open_rows(file) as lines, draft.open("w", -1, "utf-8", newline="") as stream:
            stream.writelines(next(lines) for _ in range(header_lines))
            stream.writelines(compress(lines, is_written))
    return place


def set_aside_whole(file: Path, error: ForeignLogError | UnicodeError, aside: SetAside) -> str:
    """Returns what to tell the user."""
    reason = "is not in UTF-8" if isinstance(error, UnicodeError) else error
    return f"{file.name} {reason}, so the log cannot go on in it. It is kept as {aside.move(file)}."
