"""A trainer's side of taking turns."""

import json
import os
import sys
import time
from typing import Any


class NoMoreTurns(BaseException):
    """Not an `Exception`, which a trainer would answer with a checkpoint."""


class Turns:
    """Each line of standard input asks for whole rollouts, until a least number of seconds and of steps have passed.

    The answer is a line of JSON. Whatever else this process and its children print goes to standard error.
    """

    def __init__(self) -> None:
        self._answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def begin(self, versions: dict[str, str]) -> None:
        self._answer_and_wait(versions)

    def count_rollout(self, steps: int) -> None:
        """To be called after each update. It blocks from the end of one turn to the start of the next."""
        self._steps += steps
        seconds = time.perf_counter() - self._start
        if seconds >= self._least["seconds"] and self._steps >= self._least["steps"]:
            self._answer_and_wait({"steps": self._steps, "seconds": seconds})

    def _answer_and_wait(self, answer: dict[str, Any]) -> None:
        print(json.dumps(answer), file=self._answers, flush=True)
        if not (request := sys.stdin.readline()):
            raise NoMoreTurns
        self._least: dict[str, float] = json.loads(request)
        self._steps: int = 0
        self._start: float = time.perf_counter()
