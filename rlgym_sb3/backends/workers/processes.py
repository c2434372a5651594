"""Starts worker processes, talks to them, notices when one fails, and ends them."""

import math
import os
import pickle
import signal
import subprocess
import sys
import time
import warnings
import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from typing import IO, Any, NoReturn

from rlgym_sb3 import _core
from rlgym_sb3.backends.buffers import Array, BufferLayout, Buffers
from rlgym_sb3.backends.workers import worker_process
from rlgym_sb3.backends.workers.descendants import kill_with_descendants
from rlgym_sb3.backends.workers.env_spec import EnvSpec
from rlgym_sb3.backends.workers.handles import anonymous_file, handle_of, inheriting, pipe
from rlgym_sb3.backends.workers.pickling import CloudpickleWrapper, pack_for_worker
from rlgym_sb3.common.errors import UsageError, WorkerError

# A fresh interpreter: multiprocessing would import the user's __main__, and with it torch.
_BOOTSTRAP = f"""
import sys
*handles, n_paths = map(int, sys.argv[1:6])
sys.path[:], sys.argv[:] = sys.argv[6 : 6 + n_paths], sys.argv[6 + n_paths :]
from {worker_process.__name__} import serve
serve(*handles)
"""
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)

_SECONDS_BETWEEN_CHECKS = 0.1
_SECONDS_BETWEEN_POLLS = 0.01
_SECONDS_TO_CLOSE = 3.0
# Starting includes imports, so a timeout that suits a step is too short for it.
_LEAST_SECONDS_TO_START = 60.0

_NO_REPLY = worker_process.Reply()
_TORCH_WARNING = (
    "torch has been loaded in a worker process, which costs each worker seconds to start and hundreds of megabytes. "
    "Unless the env needs it, move the factory and all that it uses to modules that import neither torch nor SB3."
)

_lifelines: weakref.WeakSet[IO[bytes]] = weakref.WeakSet()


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
        self._has_warned_of_torch = False
        self._workers = _Workers(len(matches))
        self._finalizer = weakref.finalize(self, self._workers.end, _SECONDS_TO_CLOSE)

    def pack(self, env_spec: EnvSpec) -> CloudpickleWrapper[EnvSpec]:
        try:
            return CloudpickleWrapper(env_spec)
        except Exception as error:
            raise UsageError(
                f"The factory cannot be sent to a worker process: {error}. "
                "Build such objects inside the factory, or pass n_workers=0."
            ) from error

    def ask(self, requests: Sequence[worker_process.Request | None]) -> list[Any]:
        messages = [None if request is None else pack_for_worker(request) for request in requests]
        self.settle()
        self._warn_of_unread_faults()
        self._send(messages)
        return self._collect()

    def allocate(self, layout: BufferLayout) -> Buffers:
        buffers = worker_process.map_buffers(self._workers.segment_file, layout)
        self._running_match = buffers.running_match
        return buffers

    def settle(self) -> None:
        if self._failure:
            raise WorkerError(self._failure)
        board, timeout = self._workers.board, self._timeout
        if timeout is not None and self._running_match is None:
            timeout = max(timeout, _LEAST_SECONDS_TO_START)
        # Counted rather than timed, since the clock goes on while this process is suspended.
        waits = 0
        while not board.wait(_SECONDS_BETWEEN_CHECKS):
            waits += 1
            # The pipe of a dead worker stays open if something that it forked still holds it.
            for worker, process in enumerate(self._workers.processes):
                if process.poll() is not None:
                    self._fail(worker, fate_of(process))
            if timeout is not None and waits * _SECONDS_BETWEEN_CHECKS >= timeout:
                self._fail(board.busy()[0], f"did not answer within the timeout of {timeout:g} s", "timeout=")
        for worker in board.gone():
            self._fail(worker, fate_of(self._workers.processes[worker]))

    def start_step(self) -> None:
        if any(self._unread):  # A step that failed needs no warning, since the next one repeats its fault.
            self._warn_of_unread_faults()
        self._send([worker_process.STEP] * len(self._matches))

    def finish_step(self) -> None:
        self._collect()

    def close(self) -> None:
        try:
            if self._finalizer.alive and self._unread:
                self._workers.board.wait(0)
                self._warn_of_unread_faults()
        finally:
            self._finalizer()

    def _send(self, messages: Sequence[bytes | None]) -> None:
        self._unread = messages
        self._workers.board.send(messages)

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
        owned = f"match {matches[0]}" if len(matches) == 1 else f"matches {matches[0]} to {matches[-1]}"
        self._failure = (
            f"Worker {worker} (process {self._workers.processes[worker].pid}, {owned}) {event}"
            + (f" while running match {running}." if running >= 0 else ".")
            + (f" If the env is only slow, raise {setting}." if setting else "")
        )
        self._workers.processes[worker].kill()
        self._finalizer.detach()
        self._workers.end(patience=0.5)
        raise WorkerError(self._failure)


class _Workers:
    """What the system holds for a host. It is apart from the host so that a finalizer can end it."""

    def __init__(self, count: int) -> None:
        self._owner = os.getpid()
        self.processes: list[subprocess.Popen[bytes]] = []
        with ExitStack() as passed_on, ExitStack() as kept:
            self.segment_file = kept.enter_context(anonymous_file())
            workers_lifeline, lifeline = pipe()
            passed_on.enter_context(workers_lifeline)
            _lifelines.add(kept.enter_context(lifeline))
            kept.callback(self._kill_all)
            pipes = [self._start(workers_lifeline, passed_on) for _ in range(count)]
            self.board = _core.Switchboard(pipes)
            self._kept = kept.pop_all()

    def end(self, patience: float) -> None:
        """Ask the workers to close their envs, and kill those that have not exited after `patience` seconds."""
        if os.getpid() != self._owner:
            return
        with self._kept:
            self.board.send([worker_process.CLOSE] * len(self.processes))
            for _ in range(math.ceil(patience / _SECONDS_BETWEEN_POLLS)):
                if all(process.poll() is not None for process in self.processes):
                    break
                time.sleep(_SECONDS_BETWEEN_POLLS)
        self.board.wait(_SECONDS_BETWEEN_CHECKS)  # lets the reply threads finish
        del self.board

    def _start(self, lifeline: IO[bytes], passed_on: ExitStack) -> tuple[int, int]:
        (workers_requests, requests), (replies, workers_replies) = pipe(), pipe()
        passed_on.enter_context(requests)
        passed_on.enter_context(replies)
        with workers_requests, workers_replies:
            handles = [handle_of(file) for file in (workers_requests, workers_replies, lifeline, self.segment_file)]
            command = [
                sys.executable,
                "-u",
                "-c",
                _BOOTSTRAP,
                *map(str, [*handles, len(sys.path), *sys.path, *sys.argv]),
            ]
            environment = {**os.environ, **_ONE_THREAD}
            self.processes.append(
                subprocess.Popen(command, stdin=subprocess.DEVNULL, env=environment, **inheriting(handles))
            )
        return handle_of(requests), handle_of(replies)

    def _kill_all(self) -> None:
        for process in self.processes:
            kill_with_descendants(process)
            process.wait()


def fate_of(process: subprocess.Popen[bytes]) -> str:
    try:
        status = process.wait(0.5)
    except subprocess.TimeoutExpired:
        return "closed its pipe"
    if status >= 0:
        return f"died with exit code {status}"
    hint = ", which a lack of memory can cause" if status == -9 else ""
    return f"was killed by signal {-status} ({signal.strsignal(-status)}{hint})"


def _let_go_of_lifelines() -> None:
    """A forked copy of the parent, such as a data loader, must not keep the parent's workers alive."""
    for lifeline in _lifelines:
        lifeline.close()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_let_go_of_lifelines)
