"""The processes that train trials. One serves many, since loading torch takes seconds, and a crash ends only it."""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue

import cloudpickle
import psutil

from rlgym_sb3 import _core
from rlgym_sb3.backends.workers.descendants import kill_with_descendants
from rlgym_sb3.backends.workers.handles import inheriting
from rlgym_sb3.backends.workers.processes import fate_of
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.trust import is_trusted
from rlgym_sb3.tools.tuning import job_process
from rlgym_sb3.tools.tuning.messages import JobRequest, Outcome
from rlgym_sb3.tools.tuning.objective import TrialEvaluation

# A fresh interpreter: multiprocessing would run the user's script again.
_BOOTSTRAP = f"""
import sys
n_paths = int(sys.argv[1])
sys.path[:], arguments, sys.argv[1:] = sys.argv[2 : 2 + n_paths], sys.argv[2 + n_paths :], []
from {job_process.__name__} import serve
serve(*arguments)
"""

Answer = TrialEvaluation | Outcome


class Job:
    """Its process starts with its first order, and again after a crash.

    :param cores: Those that it is kept to, if any.
    """

    def __init__(self, answers: "SimpleQueue[tuple[Job, Answer | None]]", cores: list[int]) -> None:
        self._answers, self._cores = answers, cores
        self._process: subprocess.Popen[bytes] | None = None
        self.why_killed: str | None = None
        """Until it is buried."""

    def give(self, order: JobRequest) -> None:
        try:
            parcel = cloudpickle.dumps(order)
        except Exception as error:
            raise UsageError(f"the env cannot be sent to a job's process: {error}") from error
        if self._process is None:
            self._start()
        self.send((str(Path.cwd()), sys.path, is_trusted(), parcel))

    def send(self, message: object) -> None:
        assert self._process is not None
        assert self._process.stdin is not None
        with suppress(OSError):  # It has died, which its reader reports.
            pickle.dump(message, self._process.stdin)
            self._process.stdin.flush()

    def end_descendants_if_dead(self) -> None:
        """A fork of it would hold its pipe open, and so hide its death."""
        if self._process is not None and self._process.poll() is not None:
            kill_with_descendants(self._process)

    def kill(self, cause: str) -> None:
        assert self._process is not None
        self.why_killed = cause
        kill_with_descendants(self._process)

    def bury(self) -> Outcome:
        assert self._process is not None
        outcome = Outcome(self.why_killed or f"its process {fate_of(self._process)}")
        self.close()
        return outcome

    def close(self) -> None:
        process, self._process, self.why_killed = self._process, None, None
        if process is not None:
            kill_with_descendants(process)
            process.wait()
            self._reader.join()
            for stream in filter(None, (process.stdin, process.stdout)):
                with suppress(OSError):
                    stream.close()
            shutil.rmtree(self._scratch, ignore_errors=True)

    def _start(self) -> None:
        self._scratch = tempfile.mkdtemp(prefix="rlgym-sb3-trial-")
        arguments = map(str, [len(sys.path), *sys.path, self._scratch, *self._cores])
        self._process = process = subprocess.Popen(
            [sys.executable, "-u", "-c", _BOOTSTRAP, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={key: own for key, own in os.environ.items() if key != "PGPASSWORD"},
            **inheriting([]),
        )
        self._reader = threading.Thread(target=self._read, args=(process,), daemon=True)
        self._reader.start()

    def _read(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdout is not None
        try:
            with suppress(EOFError, pickle.UnpicklingError):
                while True:
                    self._answers.put((self, pickle.load(process.stdout)))
        finally:
            self._answers.put((self, None))


class Jobs:
    def __init__(self, count: int) -> None:
        self._answers: SimpleQueue[tuple[Job, Answer | None]] = SimpleQueue()
        self.all = [Job(self._answers, cores) for cores in divide(_cores(), count)]
        self.threads = max(1, _core.usable_cores() // count) if count > 1 else None
        """Those that each job should use. None where there is nothing to divide."""

    def receive(self, timeout: float) -> tuple[Job, Answer] | None:
        """A job that has died answers with how."""
        try:
            job, answer = self._answers.get(timeout=timeout)
        except Empty:
            for job in self.all:
                job.end_descendants_if_dead()
            return None
        if answer is None:
            return job, job.bury()
        # A killed job's last words would free it for an order that it cannot carry out.
        return None if job.why_killed else (job, answer)

    def ask(self, order: JobRequest) -> Outcome:
        """While no job is busy."""
        self.all[0].give(order)
        while True:
            match self.receive(1.0):
                case (job, Outcome() as outcome) if job is self.all[0]:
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
