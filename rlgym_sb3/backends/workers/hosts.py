"""Where match groups run: in the caller's process, or one in each worker process."""

import os
import pickle
import sys
import warnings
import weakref
from collections.abc import Sequence
from typing import Any, NoReturn, Protocol

from rlgym_sb3.backends.buffers import Array, BufferLayout, Buffers
from rlgym_sb3.backends.workers import worker_process
from rlgym_sb3.backends.workers.env_spec import EnvSpec
from rlgym_sb3.backends.workers.match_group import MatchGroup
from rlgym_sb3.backends.workers.pickling import pack_for_worker
from rlgym_sb3.common.errors import UsageError, WorkerError
from rlgym_sb3.common.pickling import CloudpickleWrapper
from rlgym_sb3.common.processes.children import ChildDiedError, ChildProcesses
from rlgym_sb3.common.processes.handles import anonymous_file, handle_of
from rlgym_sb3.common.random_state import callers_streams_kept

_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)

_SECONDS_BETWEEN_CHECKS = 0.1
_SECONDS_TO_CLOSE = 3.0
# Starting includes imports, so a timeout that suits a step is too short for it.
_LEAST_SECONDS_TO_START = 60.0

_NO_REPLY = worker_process.Reply()
_TORCH_WARNING = (
    "torch has been loaded in a worker process, which costs each worker seconds to start and hundreds of megabytes. "
    "Unless the env needs it, move the factory and all that it uses to modules that import neither torch nor SB3."
)


class Host(Protocol):
    def pack(self, env_spec: EnvSpec) -> EnvSpec | CloudpickleWrapper[EnvSpec]:
        """The form in which an env spec goes to a group."""

    def ask(self, requests: Sequence[worker_process.Request | None]) -> list[Any]:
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

    def ask(self, requests: Sequence[worker_process.Request | None]) -> list[Any]:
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


class ProcessHost:
    """One match group in each worker process.

    :param matches: Each worker's match numbers, for error messages.
    :param timeout: Seconds that a worker may take over one request.
    """

    def __init__(self, matches: Sequence[range], timeout: float | None) -> None:
        self._matches = matches
        self._timeout = timeout
        self._running_match: Array | None = None
        self._failure: str | None = None
        self._unread: Sequence[bytes | None] = ()
        self._step_messages = [worker_process.STEP] * len(matches)
        self._has_warned_of_torch = False
        self._segment_file = anonymous_file()
        self._close_segment = weakref.finalize(self, self._segment_file.close)
        segment = [handle_of(self._segment_file)]
        self._workers = ChildProcesses(
            worker_process.serve, len(matches), segment, {**os.environ, **_ONE_THREAD}, sys.argv, inherited=segment
        )
        self._finalizer = weakref.finalize(self, self._workers.close, _SECONDS_TO_CLOSE)

    def pack(self, env_spec: EnvSpec) -> CloudpickleWrapper[EnvSpec]:
        try:
            return pack_for_worker(env_spec, is_for_each_match=True)
        except Exception as error:
            raise UsageError(
                f"The factory cannot be sent to a worker process: {error}. "
                "Build such objects inside the factory, or pass n_workers=0."
            ) from error

    def ask(self, requests: Sequence[worker_process.Request | None]) -> list[Any]:
        messages = [None if request is None else pack_for_worker(request).payload for request in requests]
        self.settle()
        self._warn_of_unread_faults()
        self._unread = messages
        self._workers.board.send(messages)
        return self._collect()

    def allocate(self, layout: BufferLayout) -> Buffers:
        buffers = worker_process.map_buffers(self._segment_file, layout)
        self._running_match = buffers.running_match
        return buffers

    def settle(self) -> None:
        if self._failure:
            raise WorkerError(self._failure)
        timeout = self._timeout
        if timeout is not None and self._running_match is None:
            timeout = max(timeout, _LEAST_SECONDS_TO_START)
        # Counted rather than timed, since the clock goes on while this process is suspended.
        waits = 0
        try:
            while not self._workers.wait(_SECONDS_BETWEEN_CHECKS):
                waits += 1
                if timeout is not None and waits * _SECONDS_BETWEEN_CHECKS >= timeout:
                    stuck = self._workers.board.busy()[0]
                    self._fail(stuck, f"did not answer within the timeout of {timeout:g} s", "timeout=")
        except ChildDiedError as death:
            self._fail(death.index, death.how)

    def start_step(self) -> None:
        if any(self._unread):  # A step that failed needs no warning, since the next one repeats its fault.
            self._warn_of_unread_faults()
        self._unread = self._step_messages
        self._workers.board.send(self._step_messages)

    def finish_step(self) -> None:
        self._collect()

    def close(self) -> None:
        try:
            if self._finalizer.alive and self._unread:
                self._workers.board.wait(0)
                self._warn_of_unread_faults()
        finally:
            self._finalizer()
            self._close_segment()

    def _collect(self) -> list[Any]:
        self.settle()
        replies = self._read_replies()
        if not self._has_warned_of_torch and any(reply.has_torch for reply in replies):
            self._has_warned_of_torch = True
            warnings.warn(_TORCH_WARNING, stacklevel=2)
        for reply in replies:
            if reply.error is not None:
                raise reply.error
        return [pickle.loads(reply.result) if reply.result else None for reply in replies]

    def _read_replies(self) -> list[worker_process.Reply]:
        replies = [pickle.loads(reply) if reply else _NO_REPLY for reply in self._workers.board.replies()]
        self._unread = ()
        return replies

    def _warn_of_unread_faults(self) -> None:
        """Not raised, so that the call that finds them, which may be the `reset` that mends them, still works."""
        for reply in self._read_replies() if self._unread else ():
            if reply.error is not None:
                warnings.warn(f"A call that was not waited for has failed: {reply.error}", RuntimeWarning, stacklevel=2)

    def _fail(self, worker: int, event: str, setting: str = "") -> NoReturn:
        matches = self._matches[worker]
        running = -1 if self._running_match is None else self._running_match[worker]
        its_matches = f"match {matches[0]}" if len(matches) == 1 else f"matches {matches[0]} to {matches[-1]}"
        self._failure = (
            f"Worker {worker} (process {self._workers.processes[worker].pid}, {its_matches}) {event}"
            + (f" while running match {running}." if running >= 0 else ".")
            + (f" If the env is only slow, raise {setting}." if setting else "")
        )
        self._workers.processes[worker].kill()
        self._finalizer.detach()
        self._workers.close(patience=0.5)
        self._close_segment()
        raise WorkerError(self._failure) from None
