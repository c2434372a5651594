"""The processes that train trials. One serves many, since loading torch takes seconds, and a crash ends only it."""

import gc
import itertools
import os
import pickle
import shutil
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple

import psutil

from rlgym_sb3 import _core
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.pickling import ByValuePickler, OpeningError
from rlgym_sb3.common.processes import CLOSE, ChildDiedError, ChildProcesses, exit_with_descendants
from rlgym_sb3.common.trust import is_trusted, trusting
from rlgym_sb3.tools.cli.running import ALLOCATIONS_A_COLLECTION
from rlgym_sb3.tools.tuning.objective import TrialEvaluation

_SECONDS_BETWEEN_POLLS = 0.01


class Outcome(NamedTuple):
    """How a request has ended."""

    cause: str | None = None
    """Why it failed. The first line is enough for most."""
    is_mistake: bool = False
    objectives: tuple[str, ...] = ()


Answer = TrialEvaluation | Outcome
Report = Callable[[TrialEvaluation], bool]
"""Tells the tuner of an evaluation, and returns whether the trial goes on."""
JobFunction = Callable[[Path, Report], Outcome]
"""What a job runs. It is given a folder for temporary files."""


class Job:
    """One process, which starts with its first request, and again after a crash. It answers each message once.

    :param cores: Those that it is kept to, if any.
    """

    def __init__(self, cores: list[int]) -> None:
        self._cores = cores
        self._child: ChildProcesses | None = None
        self._owes_answer = False
        self.why_killed: str | None = None
        """Until that has been its answer."""

    def give(self, request: JobFunction) -> None:
        try:
            packed = ByValuePickler().pack(request)
        except Exception as error:
            raise UsageError(f"the env cannot be sent to a job's process: {error}") from error
        if self._child is None or self._child.dead():
            self.close()
            self._scratch = tempfile.mkdtemp(prefix="rlgym-sb3-trial-")
            environment = {name: value for name, value in os.environ.items() if name != "PGPASSWORD"}
            self._child = ChildProcesses(serve, 1, [self._scratch, *self._cores], environment)
        self.send((str(Path.cwd()), sys.path, is_trusted(), packed))

    def send(self, message: object) -> None:
        assert self._child is not None
        self._child.board.send([pickle.dumps(message)])
        self._owes_answer = True

    def poll(self) -> Answer | None:
        """Its answer to the last message, once it has one. A job that has died answers with how."""
        if cause := self.why_killed:
            self.why_killed = None
            return Outcome(cause)
        try:
            if self._child is None or not self._owes_answer or not self._child.wait(0):
                return None
        except ChildDiedError as death:
            self.close()
            return Outcome(f"its process {death.how}")
        self._owes_answer = False
        [reply] = filter(None, self._child.board.replies())
        answer: Answer = pickle.loads(reply)
        return answer

    def kill(self, cause: str) -> None:
        self.close()
        self.why_killed = cause

    def close(self) -> None:
        child, self._child, self.why_killed = self._child, None, None
        if child is not None:
            child.close()
            shutil.rmtree(self._scratch, ignore_errors=True)


class Jobs:
    def __init__(self, count: int) -> None:
        self.all = [Job(cores) for cores in divide(_cores(), count)]
        self.threads = max(1, _core.usable_cores() // count) if count > 1 else None
        """Those that each job should use. None where there is nothing to divide."""

    def receive(self, timeout: float) -> tuple[Job, Answer] | None:
        deadline = time.monotonic() + timeout
        while True:
            for job in self.all:
                if (answer := job.poll()) is not None:
                    return job, answer
            if time.monotonic() >= deadline:
                return None
            time.sleep(_SECONDS_BETWEEN_POLLS)

    def ask(self, request: JobFunction) -> Outcome:
        """Carry out a request and wait for it, while no job is busy."""
        self.all[0].give(request)
        while not isinstance(outcome := self.all[0].poll(), Outcome):
            time.sleep(_SECONDS_BETWEEN_POLLS)
        return outcome

    def close(self) -> None:
        for job in self.all:
            job.close()


def divide(cores: list[int], count: int) -> list[list[int]]:
    """Equal shares, so that a second is worth the same to each job. None is kept to cores where that cannot be."""
    share = len(cores) // count if count > 1 else 0
    return [cores[number * share : (number + 1) * share] for number in range(count)]


def _cores() -> list[int]:
    if sys.platform == "darwin":
        return []
    else:  # noqa: RET505  mypy reads a platform's branches only in this form
        return psutil.Process().cpu_affinity()


def serve(connection: _core.WorkerLine, scratch: str, *cores: int) -> None:
    """The life of a job's process. Its first request loads torch, which this module therefore must not."""
    if sys.stderr is not None:  # What a trial prints must not mix with the tuner's results.
        os.dup2(2, 1)
    if cores and sys.platform != "darwin":  # before torch starts its threads, as they inherit it
        psutil.Process().cpu_affinity(list(cores))
    gc.set_threshold(ALLOCATIONS_A_COLLECTION)
    inbox: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=_listen, args=(connection, inbox, scratch), daemon=True).start()
    warnings.showwarning = lambda message, *_: print(f"warning, in a trial: {message}", file=sys.stderr)

    def report(evaluation: object) -> bool:
        connection.reply(pickle.dumps(evaluation))
        return bool(inbox.get())

    for count in itertools.count():
        folder, sys.path[:], trust, packed = inbox.get()
        os.chdir(folder)
        with trusting(trust):
            try:
                outcome = packed.open()(Path(scratch), report)
            except OpeningError as error:
                cause = f"a job's process cannot load the env: {error.__cause__!r}. Move it to a module."
                outcome = Outcome(cause, is_mistake=True)
        connection.reply(pickle.dumps(outcome))
        gc.collect()  # A model and its callbacks form cycles, which hold its buffers.
        if count == 0:
            gc.freeze()  # Or each collection would walk all that torch has loaded.


def _listen(connection: _core.WorkerLine, inbox: SimpleQueue[Any], scratch: str) -> None:
    """In a thread, so that a trial's files are removed even if the tuner is killed in the middle of it."""
    try:
        while (message := connection.receive()) is not None and message != CLOSE:
            inbox.put(pickle.loads(message))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        exit_with_descendants()
