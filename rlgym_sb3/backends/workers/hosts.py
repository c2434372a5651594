"""Where match groups run."""

from collections.abc import Sequence
from typing import Any, Protocol

from rlgym_sb3.backends.buffers import BufferLayout, Buffers
from rlgym_sb3.backends.workers.env_spec import EnvSpec
from rlgym_sb3.backends.workers.match_group import MatchGroup
from rlgym_sb3.backends.workers.pickling import CloudpickleWrapper
from rlgym_sb3.backends.workers.worker_process import Request
from rlgym_sb3.common.random_state import callers_streams_kept


class Host(Protocol):
    def pack(self, env_spec: EnvSpec) -> EnvSpec | CloudpickleWrapper[EnvSpec]:
        """The form in which a recipe goes to a group."""

    def ask(self, requests: Sequence[Request | None]) -> list[Any]:
        """Apply each request to its group, and return the results. A group without a request gives None."""

    def allocate(self, layout: BufferLayout) -> Buffers:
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

    def pack(self, env_spec: EnvSpec) -> EnvSpec:
        return env_spec

    def ask(self, requests: Sequence[Request | None]) -> list[Any]:
        with callers_streams_kept():
            return [request(self._group) if request else None for request in requests]

    def allocate(self, layout: BufferLayout) -> Buffers:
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
