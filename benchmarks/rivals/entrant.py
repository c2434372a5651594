"""A contender's processes, seen from outside: giving them a turn, and what they use."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import psutil

from benchmarks.rivals.contenders import CONTENDERS, RIVAL
from benchmarks.rivals.jobs import Job, Settings

_CHECKOUT = Path(__file__).parents[2]
_STALL_SECONDS = 60
_LEAST_CPU_SECONDS = 0.1
_WEIGHING_SECONDS = 0.1
# Long enough for idle threads to stop spinning, and for steps that were under way to end.
_SETTLING_SECONDS = 0.1


class ContenderError(Exception):
    pass


class Entrant:
    """Starts at once, and is then paused except in `play`."""

    def __init__(self, name: str, job: Job, settings: Settings, rival_python: str | None = None) -> None:
        self._name = name
        contender = CONTENDERS[name]
        order = {"env": contender.env, "learner": contender.learner, "job": asdict(job), "settings": settings._asdict()}
        python = rival_python if name == RIVAL else sys.executable
        assert python is not None
        # NumPy's threads would only fight with the other env processes.
        variables = {**os.environ, "PYTHONPATH": str(_CHECKOUT), "OPENBLAS_NUM_THREADS": "1"}
        if not settings.spin:
            variables["OMP_WAIT_POLICY"] = "PASSIVE"
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._process = subprocess.Popen(
            [python, "-m", "benchmarks.rivals.trainer", json.dumps(order)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            env=variables,
        )
        self._reader = ThreadPoolExecutor(1)
        self._versions: dict[str, str] | None = None
        self._pause: tuple[float, float] | None = None
        self._paused_seconds = self._paused_cpu_seconds = 0.0

    def versions(self) -> dict[str, str]:
        """Waits until it has started."""
        if self._versions is None:
            self._versions = self._answer()
        return self._versions

    def play(self, seconds: float = 0, steps: int = 1) -> float:
        """Trains on whole rollouts for at least this long, and returns the steps a second."""
        self.versions()
        if self._pause is not None:
            self._paused_seconds += time.perf_counter() - self._pause[0]
            self._paused_cpu_seconds += self._cpu_seconds() - self._pause[1]
        self._ask(seconds, steps)
        answer = self._answer()
        time.sleep(_SETTLING_SECONDS)
        self._pause = time.perf_counter(), self._cpu_seconds()
        return float(answer["steps"] / answer["seconds"])

    def peak_megabytes(self) -> float:
        """Over a rollout and its update, which weighing slows. Where the system has no PSS, the unshared memory."""
        weights = []

        def weigh() -> None:
            memories = self._of_each_process(psutil.Process.memory_full_info)
            weights.append(sum(getattr(memory, "pss", memory.uss) for memory in memories))

        self.versions()
        self._ask(0, 1)
        self._answer(weigh)
        weigh()
        return float(max(weights) / 1e6)

    def cores_while_paused(self) -> float:
        return self._paused_cpu_seconds / self._paused_seconds if self._paused_seconds else 0.0

    def close(self) -> None:
        processes = self._of_each_process(lambda process: process)
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(20)
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.wait()
        self._reader.shutdown()
        assert self._process.stdout
        self._process.stdout.close()
        self._log.close()

    def _ask(self, seconds: float, steps: int) -> None:
        print(json.dumps({"seconds": seconds, "steps": steps}), file=self._process.stdin, flush=True)

    def _answer(self, meanwhile: Callable[[], None] | None = None) -> Any:
        assert self._process.stdout
        line = self._reader.submit(self._process.stdout.readline)
        checked_at, used = time.perf_counter(), 0.0
        while not wait([line], _WEIGHING_SECONDS if meanwhile else 1).done and self._process.poll() is None:
            if meanwhile:
                meanwhile()
            if time.perf_counter() - checked_at > _STALL_SECONDS:
                before, checked_at, used = used, time.perf_counter(), self._cpu_seconds()
                if used - before < _LEAST_CPU_SECONDS:
                    raise self._error("has stalled")
        if not line.done() or not line.result():
            raise self._error("has failed")
        return json.loads(line.result())

    def _error(self, what: str) -> ContenderError:
        self._log.seek(0)
        return ContenderError(f"{self._name} {what}. Its last words:\n{self._log.read()[-3000:]}")

    def _cpu_seconds(self) -> float:
        return float(sum(times.user + times.system for times in self._of_each_process(psutil.Process.cpu_times)))

    def _of_each_process(self, read: Callable[[psutil.Process], Any]) -> list[Any]:
        readings = []
        with suppress(psutil.NoSuchProcess):
            root = psutil.Process(self._process.pid)
            for process in (root, *root.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    readings.append(read(process))
        return readings
