"""Starts worker processes, talks to them, notices when one fails, and ends them."""

import os
import pickle
import signal
import subprocess
import sys
import time
import weakref
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import IO, Any, NoReturn

from rlgym_sb3 import _core
from rlgym_sb3.batch.buffers import Array, Buffers, Layout
from rlgym_sb3.batch.workers import serve
from rlgym_sb3.batch.workers.handles import anonymous_file, handle_of, inheriting, pipe
from rlgym_sb3.batch.workers.parcel import Parcel, pack_for_worker
from rlgym_sb3.batch.workers.recipe import Recipe
from rlgym_sb3.errors import UsageError, WorkerError

# A fresh interpreter: multiprocessing would import the user's __main__, and with it torch.
_BOOTSTRAP = f"import sys; sys.path[:] = sys.argv[5:]; import {serve.__name__} as s; s.serve(*map(int, sys.argv[1:5]))"
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)

_SECONDS_BETWEEN_CHECKS = 0.1
_SECONDS_TO_CLOSE = 3.0
# Starting includes imports, so a timeout that suits a step is too short for it.
_LEAST_SECONDS_TO_START = 60.0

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
        self._workers = _Workers(len(matches))
        self._finalizer = weakref.finalize(self, self._workers.end, _SECONDS_TO_CLOSE)

    def pack(self, recipe: Recipe) -> Parcel[Recipe]:
        try:
            return Parcel(recipe)
        except Exception as error:
            raise UsageError(
                f"The factory cannot be sent to a worker process: {error}. "
                "Build such objects inside the factory, or pass n_workers=0."
            ) from error

    def ask(self, requests: Sequence[serve.Request | None]) -> list[Any]:
        messages = [None if request is None else pack_for_worker(request) for request in requests]
        self.settle()
        self._workers.board.send(messages)
        return self._collect()

    def allocate(self, layout: Layout) -> Buffers:
        buffers = serve.map_buffers(self._workers.segment_file, layout)
        self._running_match = buffers.running_match
        return buffers

    def settle(self) -> None:
        if self._failure:
            raise WorkerError(self._failure)
        board, timeout = self._workers.board, self._timeout
        if timeout is not None and self._running_match is None:
            timeout = max(timeout, _LEAST_SECONDS_TO_START)
        started = time.monotonic()
        while not board.wait(_SECONDS_BETWEEN_CHECKS):
            # The pipe of a dead worker stays open if something that it forked still holds it.
            for worker, process in enumerate(self._workers.processes):
                if process.poll() is not None:
                    self._fail(worker, _fate(process))
            if timeout is not None and time.monotonic() - started > timeout:
                self._fail(board.busy()[0], f"did not answer within the timeout of {timeout:g} s", "timeout=")
        for worker in board.gone():
            self._fail(worker, _fate(self._workers.processes[worker]))

    def start_step(self) -> None:
        self._workers.board.send([serve.STEP] * len(self._matches))

    def finish_step(self) -> None:
        self._collect()

    def close(self) -> None:
        self._finalizer()

    def _collect(self) -> list[Any]:
        self.settle()
        results = []
        for reply in self._workers.board.replies():
            result, error = pickle.loads(reply) if reply else (None, None)
            if error is not None:
                raise error
            results.append(result)
        return results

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
            self.board.send([serve.CLOSE] * len(self.processes))
            deadline = time.monotonic() + patience
            for process in self.processes:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(max(0, deadline - time.monotonic()))
        self.board.wait(_SECONDS_BETWEEN_CHECKS)  # lets the reply threads finish
        del self.board

    def _start(self, lifeline: IO[bytes], passed_on: ExitStack) -> tuple[int, int]:
        (workers_requests, requests), (replies, workers_replies) = pipe(), pipe()
        passed_on.enter_context(requests)
        passed_on.enter_context(replies)
        with workers_requests, workers_replies:
            handles = [handle_of(file) for file in (workers_requests, workers_replies, lifeline, self.segment_file)]
            command = [sys.executable, "-u", "-c", _BOOTSTRAP, *map(str, handles), *map(str, sys.path)]
            environment = {**os.environ, **_ONE_THREAD}
            self.processes.append(
                subprocess.Popen(command, stdin=subprocess.DEVNULL, env=environment, **inheriting(handles))
            )
        return handle_of(requests), handle_of(replies)

    def _kill_all(self) -> None:
        for process in self.processes:
            process.kill()
            process.wait()


def _fate(process: subprocess.Popen[bytes]) -> str:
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
