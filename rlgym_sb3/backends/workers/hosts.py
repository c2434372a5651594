"""Where match groups run: in the caller's process, or one in each worker process."""

import os
import pickle
import sys
import traceback
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import IO, Any, NamedTuple, NoReturn

import numpy as np

from rlgym_sb3 import _core
from rlgym_sb3.backends.buffers import Array, BufferLayout, Buffers
from rlgym_sb3.backends.workers.env_spec import EnvSpec
from rlgym_sb3.backends.workers.match_group import MatchGroup
from rlgym_sb3.backends.workers.pickling import ToParentPickler, pack_for_worker
from rlgym_sb3.common.errors import MatchError, MissingAttributeError, UsageError, WorkerError
from rlgym_sb3.common.pickling import CloudpickleWrapper, OpeningError
from rlgym_sb3.common.processes import (
    CLOSE,
    ONE_THREAD,
    ChildDiedError,
    ChildProcesses,
    adopt,
    anonymous_file,
    handle_of,
    leave_to_parent,
)
from rlgym_sb3.common.random_state import callers_streams_kept

_SECONDS_BETWEEN_CHECKS = 0.1
_SECONDS_TO_CLOSE = 3.0
# Starting includes imports, so a timeout that suits a step is too short for it.
_LEAST_SECONDS_TO_START = 60.0

_TORCH_WARNING = (
    "torch has been loaded in a worker process, which costs each worker seconds to start and hundreds of megabytes. "
    "Unless the env needs it, move the factory and all that it uses to modules that import neither torch nor SB3."
)

Request = Callable[[MatchGroup], Any]

# Any other message but CLOSE is a pickled Request or Reply.
_STEP = _STEPPED = b""


class Reply(NamedTuple):
    result: bytes = b""
    """Pickled apart, so that the rest can be read without it."""
    error: Exception | None = None
    has_torch: bool = False


_NO_REPLY = Reply()


class CallerHost:
    """One group in the caller's own process, where debuggers and profilers can see it. See `ProcessHost`."""

    def __init__(self) -> None:
        self._group = MatchGroup(lambda layout: self._buffers)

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
        self._step_messages = [_STEP] * len(matches)
        self._has_warned_of_torch = False
        self._segment_file = anonymous_file()
        self._close_segment = weakref.finalize(self, self._segment_file.close)
        segment = [handle_of(self._segment_file)]
        self._workers = ChildProcesses(
            serve, len(matches), segment, {**os.environ, **ONE_THREAD}, sys.argv, inherited=segment
        )
        self._finalizer = weakref.finalize(self, self._workers.close, _SECONDS_TO_CLOSE)

    def ask(self, requests: Sequence[Request | None]) -> list[Any]:
        """Apply each request to its group, and return the results. A group without a request gives None."""
        messages = [None if request is None else pack_for_worker(request).payload for request in requests]
        self.settle()
        self._warn_of_unread_faults()
        self._unread = messages
        self._workers.board.send(messages)
        return self._collect()

    def allocate(self, layout: BufferLayout) -> Buffers:
        """Make the arrays that the groups will map."""
        buffers = _map_buffers(self._segment_file, layout)
        self._running_match = buffers.running_match
        return buffers

    def settle(self) -> None:
        """Return once no group is using the arrays, as one may be after an interrupted wait."""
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

    def _read_replies(self) -> list[Reply]:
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


def pack_env_spec(env_spec: EnvSpec) -> CloudpickleWrapper[EnvSpec]:
    try:
        return pack_for_worker(env_spec, is_for_each_match=True)
    except Exception as error:
        raise UsageError(
            f"The factory cannot be sent to a worker process: {error}. "
            "Build such objects inside the factory, or pass n_workers=0."
        ) from error


def _map_buffers(segment_file: IO[bytes], layout: BufferLayout) -> Buffers:
    return Buffers.lay_out(layout, np.asarray(_core.Segment(handle_of(segment_file), layout.size)))


def serve(connection: _core.WorkerLine, segment: int) -> None:
    """Answer requests until told to close or until the parent has gone. `segment` is the shared memory's handle."""
    leave_to_parent()
    with adopt(segment) as segment_file:
        group = MatchGroup(lambda layout: _map_buffers(segment_file, layout))
        while (request := connection.receive()) is not None and request != CLOSE:
            if not connection.reply(_answer(group, request)):
                break
        group.close()


def _answer(group: MatchGroup, request: bytes) -> bytes:
    result, failure = b"", None
    try:
        if request == _STEP:
            group.step()
            return _STEPPED
        result = ToParentPickler().pack(pickle.loads(request)(group)).payload
    except (MatchError, MissingAttributeError) as error:
        failure = _explained(error)
    except Exception:
        failure = UsageError(f"A value could not cross to or from a worker process:\n\n{traceback.format_exc()}")
    return pickle.dumps(Reply(result, failure, "torch" in sys.modules))


def _explained(error: Exception) -> Exception:
    """Tells apart the faults that come of running in a worker."""
    cause = error.__cause__
    if isinstance(error, MatchError) and isinstance(cause, OpeningError):
        return UsageError(
            f"The factory of match {error.match} could not be loaded in a worker process: {cause.__cause__!r}. "
            "A new Python process must be able to import or unpickle all that it refers to. Build such objects inside "
            f"the factory, or pass n_workers=0.\n\n{''.join(traceback.format_exception(cause.__cause__))}"
        )
    if isinstance(error, MatchError) and isinstance(cause, ValueError) and "read-only" in str(cause):
        return MatchError(
            error.match,
            f"{error.cause}\nAn array of 1 MB or more that a factory captures is read-only, because the matches of a "
            "worker share it. To write to one, .copy() it inside the factory.",
        )
    return error
