"""What the starts that draw recorded states have in common: a table of one's own, training packs, and replays."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, NamedTuple

from rlgym_sb3.game.records import Array
from rlgym_sb3.game.team_sizes import TeamSize


class CoreTable(NamedTuple):
    """States of one team size, which the Rust core draws from in place. Only the core knows a row's layout."""

    team_size: TeamSize
    rows: bytes


class StateSource(ABC):
    """The `source` of such a start, once it has been read. A task file names it, or has its table beside it."""

    file: Path | None
    """The file or folder that it came from, if it did."""

    @abstractmethod
    def summary(self) -> str:
        """Its size in words, by which a resumed run notices a change."""

    def table_to_store(self, largest: int | None) -> Array | None:
        """What is written beside a task file, unless the file is to name `self.file`.

        :param largest: If given, the bytes up to which a table is written, whether or not it has a file.
        """
        return None

    def __deepcopy__(self, memo: dict[int, Any]) -> "StateSource":
        """Its states never change, and may be many."""
        return self
