"""Keeps the jobs busy with a study's trials, and records what they report."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import optuna
from optuna.exceptions import UpdateFinishedTrialError
from optuna.trial import TrialState

from rlgym_sb3.common.credentials import masked, without_credentials_of
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.tools.tuning.jobs import Job, JobFunction, Jobs, Outcome
from rlgym_sb3.tools.tuning.objective import Objective, TrialEvaluation, last_in_each_env
from rlgym_sb3.tools.tuning.search import reason_for
from rlgym_sb3.tools.tuning.study import TrialStore
from rlgym_sb3.training.stopping import StopOnSignal

_SECONDS_BETWEEN_LOOKS = 0.5


@dataclass
class Attempt:
    """A trial that this tuner has begun."""

    trial_store: TrialStore
    trial: optuna.Trial
    title: str
    goal: Objective
    requests: Sequence[Callable[[], JobFunction]]
    """What its job does in each env, in turn. Making one raises UsageError if its settings do not go together."""
    entry: dict[str, Any]
    """Its settings, whose credentials are kept out of the cause of a failure."""
    is_current: bool = False
    may_be_pruned: bool = False
    is_pruned: bool = False
    env: int = 0
    evaluations: list[TrialEvaluation] = field(default_factory=list)
    began: float = 0.0


class Driver:
    """:param timeout: The seconds after which a trial's job is killed."""

    def __init__(self, jobs: Jobs, stop: StopOnSignal, say: Callable[[str], None], timeout: float | None) -> None:
        self.jobs, self.stop, self._say, self._timeout = jobs, stop, say, timeout or math.inf
        self._running: dict[Job, Attempt] = {}

    def drive(self, trial_store: TrialStore, begin: Callable[[], Attempt | None], waits: Callable[[], bool]) -> None:
        """Until `begin` has no more trials and they have all ended.

        :param waits: Whether to wait for other tuners' trials too, and to take over from a tuner that dies.
        """
        try:
            while not self.stop.requested:
                if idle := next((job for job in self.jobs.all if job not in self._running), None):
                    with trial_store.storage.locks.turn():
                        trial_store.fail_orphans()
                        attempt = begin()
                        if not (attempt or self._running or (waits() and trial_store.trials(TrialState.RUNNING))):
                            return
                    if attempt:
                        self._running[idle], attempt.began = attempt, time.monotonic()
                        self._give(idle)
                        continue
                self._take_answer(_SECONDS_BETWEEN_LOOKS)
                self._kill_overdue()
            while self._take_answer(0):  # A trial may have just ended.
                pass
        finally:
            while self._running:
                self._end(self._running.popitem()[1], "its tuner was stopped", was_interrupted=True)

    def _kill_overdue(self) -> None:
        for job, attempt in self._running.items():
            if time.monotonic() - attempt.began > self._timeout and not job.why_killed:
                job.kill(f"it took more than the {self._timeout:g} s of --trial-timeout")

    def _give(self, job: Job) -> None:
        attempt = self._running[job]
        try:
            return job.give(attempt.requests[attempt.env]())
        except UsageError as error:
            refusal = reason_for(error)
        return self._conclude(job, Outcome(refusal, is_mistake=True))

    def _take_answer(self, timeout: float) -> bool:
        if (received := self.jobs.receive(timeout)) is None:
            return False
        job, answer = received
        if isinstance(answer, TrialEvaluation):
            job.send(self._goes_on_after(answer, self._running[job]))
        elif attempt := self._running.get(job):
            if answer.cause is not None or attempt.is_pruned or attempt.env + 1 == len(attempt.requests):
                self._conclude(job, answer)
            elif not self.stop.requested:
                attempt.env += 1
                self._give(job)
        return True

    def _goes_on_after(self, evaluation: TrialEvaluation, attempt: Attempt) -> bool:
        attempt.evaluations.append(evaluation.model_copy(update={"env": attempt.env}))
        goal, trial = attempt.goal, attempt.trial
        now, last = attempt.env * goal.n_evaluations + evaluation.number, len(attempt.requests) * goal.n_evaluations
        has_reached = goal.reached(attempt.evaluations) is not None
        with suppress(UpdateFinishedTrialError):
            # One that has reached the target keeps its value, so that the pruner holds later trials against it.
            for number in range(now, (last if has_reached else now) + 1):
                trial.report(goal.value(attempt.evaluations), number)
            if 0 < now < last:
                # Halving learns of a trial only by being asked about it.
                attempt.is_pruned = bool(trial.should_prune()) and attempt.may_be_pruned and not has_reached
            return not (has_reached or attempt.is_pruned)
        return False

    def _conclude(self, job: Job, outcome: Outcome) -> None:
        attempt = self._running.pop(job)
        is_users_mistake = outcome.is_mistake and attempt.is_current
        # A scheduler's signal reaches the jobs too.
        self._end(attempt, outcome.cause, is_users_mistake or (self.stop.requested and outcome.cause is not None))
        if is_users_mistake:
            raise UsageError(str(outcome.cause))

    def _end(self, attempt: Attempt, cause: str | None, was_interrupted: bool) -> None:
        goal, evaluations, value = attempt.goal, attempt.evaluations, None
        facts: dict[str, Any] = {"evaluations": [evaluation.model_dump() for evaluation in evaluations]}
        if cause is not None:
            cause = without_credentials_of(attempt.entry, cause)  # An env's error may quote one without its name.
            facts |= {"cause": masked(cause).encode(errors="replace").decode(), "was_interrupted": was_interrupted}
            state, words = TrialState.FAIL, "failed: " + facts["cause"].partition("\n")[0]
        else:
            words = "pruned at " * attempt.is_pruned + _result_in_words(goal, evaluations)
            state = TrialState.PRUNED if attempt.is_pruned else TrialState.COMPLETE
            value = None if attempt.is_pruned else goal.value(evaluations)
        attempt.trial_store.end(attempt.trial, state, value, facts)
        self._say(f"{attempt.title}: {words}")


def _result_in_words(goal: Objective, evaluations: Sequence[TrialEvaluation]) -> str:
    lasts, reached = last_in_each_env(evaluations), goal.reached(evaluations)
    steps, seconds = reached or (sum(last.steps for last in lasts), sum(last.seconds for last in lasts))
    figures = ", ".join(f"{last.objective:.4g}" for last in lasts)
    words = f"reached {goal.target:g}" if reached else f"{goal.objective} {figures}"
    return f"{words} after {steps:,.0f} steps and {seconds:,.1f} s" if steps or seconds else words
