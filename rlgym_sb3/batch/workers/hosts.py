"""Where match groups run."""

from collections.abc import Sequence
from typing import Any, Protocol

from rlgym_sb3.batch.buffers import Buffers, Layout
from rlgym_sb3.batch.workers.group import MatchGroup
from rlgym_sb3.batch.workers.parcel import Parcel
from rlgym_sb3.batch.workers.random_streams import callers_streams_kept
from rlgym_sb3.batch.workers.recipe import Recipe
from rlgym_sb3.batch.workers.serve import Request


class Host(Protocol):
    def pack(self, recipe: Recipe) -> Recipe | Parcel[Recipe]:
        """The form in which a recipe goes to a group."""

    def ask(self, requests: Sequence[Request | None]) -> list[Any]:
        """Apply each request to its group, and return the results. A group without a request gives None."""

    def allocate(self, layout: Layout) -> Buffers:
        """Make the arrays that the groups will map."""

    def settle(self) -> None:
        """Return once no group is using the arrays, as one may be after an interrupted wait."""

    def start_step(self) -> None: ...

    def finish_step(self) -> None: ...

    def close(self) -> None: ...


class CallerHost:
    """One group in the caller's own process, where debuggers and profilers can see it."""

    def __init__(self) -> None:
        self._group = MatchGroup(lambda layout: self._buffers)

    def pack(self, recipe: Recipe) -> Recipe:
        return recipe

    def ask(self, requests: Sequence[Request | None]) -> list[Any]:
        with callers_streams_kept():
            return [request(self._group) if request else None for request in requests]

    def allocate(self, layout: Layout) -> Buffers:
        self._buffers: Buffers = Buffers.lay_out(layout)
        return self._buffers

    def settle(self) -> None:
        """Nothing runs between calls."""

    def start_step(self) -> None:
        """There is nobody to work while the caller does not."""

    def finish_step(self) -> None:
        self.ask([MatchGroup.step])

    def close(self) -> None:
        self._group.close()
