"""The processes that train trials. One serves many, since loading torch takes seconds, and a crash ends only it."""

import os
import pickle
import shutil
import sys
import tempfile
import time
from pathlib import Path

import psutil

from rlgym_sb3 import _core
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.pickling import ByValuePickler
from rlgym_sb3.common.processes import ChildDiedError, ChildProcesses
from rlgym_sb3.common.trust import is_trusted
from rlgym_sb3.tools.tuning import job_process
from rlgym_sb3.tools.tuning.messages import JobRequest, Outcome
from rlgym_sb3.tools.tuning.objective import TrialEvaluation

Answer = TrialEvaluation | Outcome

_SECONDS_BETWEEN_POLLS = 0.01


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

    def give(self, request: JobRequest) -> None:
        try:
            packed = ByValuePickler().pack(request)
        except Exception as error:
            raise UsageError(f"the env cannot be sent to a job's process: {error}") from error
        if self._child is None or self._child.dead():
            self.close()
            self._scratch = tempfile.mkdtemp(prefix="rlgym-sb3-trial-")
            environment = {name: value for name, value in os.environ.items() if name != "PGPASSWORD"}
            self._child = ChildProcesses(job_process.serve, 1, [self._scratch, *self._cores], environment)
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

    def ask(self, request: JobRequest) -> Outcome:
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
