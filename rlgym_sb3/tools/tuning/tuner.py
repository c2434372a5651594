"""Keeps the jobs busy with a study's trials, and records what they report."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import optuna
from optuna.exceptions import UpdateFinishedTrialError
from optuna.trial import TrialState

from rlgym_sb3.common.credentials import is_credential, masked
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.tools.tuning import sampling
from rlgym_sb3.tools.tuning.jobs import Job, Jobs
from rlgym_sb3.tools.tuning.messages import Outcome, TrialRequest
from rlgym_sb3.tools.tuning.objective import TrialEvaluation
from rlgym_sb3.tools.tuning.options import USUAL_TRIALS, StudyOptions
from rlgym_sb3.tools.tuning.search import Search, reason_for
from rlgym_sb3.tools.tuning.study import SAMPLER, TRIALS, Study, seed_of
from rlgym_sb3.tools.tuning.trial_store import TrialAttributes, TrialStore
from rlgym_sb3.training.config.values import MOST_STEPS
from rlgym_sb3.training.stopping import StopOnSignal

_SECONDS_BETWEEN_LOOKS = 0.5


@dataclass
class _Attempt:
    trial_store: TrialStore
    trial: optuna.Trial
    title: str
    seed: int
    entry: dict[str, Any] = field(default_factory=dict)
    refusal: str | None = None
    """Why its settings do not go together."""
    is_current: bool = False
    may_be_pruned: bool = False
    is_pruned: bool = False
    evaluations: list[TrialEvaluation] = field(default_factory=list)
    began: float = 0.0


class Tuner:
    def __init__(
        self,
        study: Study,
        search: Search,
        options: StudyOptions,
        jobs: Jobs,
        stop: StopOnSignal,
        say: Callable[[str], None],
    ) -> None:
        self._study, self._search, self._options, self._jobs = study, search, options, jobs
        self._stop, self._say, self._goal = stop, say, study.definition.goal
        self._seed = study.definition.seed if options.seed is None else options.seed
        usual = USUAL_TRIALS if options.max_total_trials is None else math.inf
        self._trials_left = usual if options.n_trials is None else options.n_trials
        self._running: dict[Job, _Attempt] = {}
        study.search.study.pruner = self._pruner()

    def search(self) -> None:
        """Where the study has a total, it waits for the other tuners' last trials, and then shares the confirmation."""
        self._drive(self._study.search, self._begin_trial, self._is_full)

    def confirm(self) -> None:
        self._drive(self._study.confirmation, self._begin_confirmation, lambda: True)

    def _drive(self, trial_store: TrialStore, begin: Callable[[], _Attempt | None], waits: Callable[[], bool]) -> None:
        try:
            while not self._stop.requested:
                if idle := next((job for job in self._jobs.all if job not in self._running), None):
                    with self._study.storage.locks.turn():
                        trial_store.fail_orphans()
                        attempt = begin()
                        if not (attempt or self._running or (waits() and trial_store.trials(TrialState.RUNNING))):
                            return
                    if attempt:
                        self._start(idle, attempt)
                        continue
                self._take_answer(_SECONDS_BETWEEN_LOOKS)
                self._kill_overdue()
            while self._take_answer(0):  # A trial may have just ended.
                pass
        finally:
            while self._running:
                self._end(self._running.popitem()[1], "its tuner was stopped", was_interrupted=True)

    def _kill_overdue(self) -> None:
        limit = self._options.trial_timeout or math.inf
        for job, attempt in self._running.items():
            if time.monotonic() - attempt.began > limit and not job.why_killed:
                job.kill(f"it took more than the {limit:g} s of --trial-timeout")

    def _is_full(self) -> bool:
        total = self._options.max_total_trials
        return total is not None and self._study.search.count_begun() >= total

    def _begin_trial(self) -> _Attempt | None:
        if self._trials_left <= 0 or self._is_full():
            return None
        self._trials_left -= 1
        trial_store, space = self._study.search, self._search.space
        # Seeded for each trial, or a resumed study and a second tuner would both repeat the first one's draws.
        sampler = self._sampler(seed_of(self._seed, SAMPLER, trial_store.count_begun()))
        trial_store.study.sampler = sampling.wary(sampler, trial_store.study, space)
        if self._study.current() is None:
            trial_store.study.enqueue_trial(self._search.current_params(), {"is_current": True})
        trial = trial_store.begin()
        attempt = _Attempt(trial_store, trial, f"Trial {trial.number}", seed_of(self._seed, TRIALS, trial.number))
        if trial.user_attrs.get("is_current"):
            for key in self._search.current_params():
                space[key].suggest(key, trial)
            attempt.is_current, attempt.title, changes = True, f"{attempt.title}, the current settings", {}
        else:
            attempt.may_be_pruned, changes = True, {key: own.suggest(key, trial) for key, own in space.items()}
        trial.set_user_attr("seed", attempt.seed)
        try:
            attempt.entry = self._search.entry_with(changes)
        except UsageError as error:
            attempt.refusal = reason_for(error)
        entry = attempt.entry if attempt.refusal is None else None
        for key, value in TrialAttributes.of_settings(changes, entry, self._search.current.record.env).items():
            trial.set_user_attr(key, value)
        return attempt

    def _begin_confirmation(self) -> _Attempt | None:
        if not (pending := self._study.unconfirmed()):
            return None
        (original, seed), trial_store = pending[0], self._study.confirmation
        entry = self._search.entry_of(original)
        trial = trial_store.begin()
        trial.set_user_attr("of_trial", original.number)
        trial.set_user_attr("seed", seed)
        return _Attempt(trial_store, trial, f"Trial {original.number} again, with seed {seed}", seed, entry)

    def _start(self, job: Job, attempt: _Attempt) -> None:
        self._running[job], attempt.began = attempt, time.monotonic()
        try:
            if attempt.refusal is None:
                return job.give(self._order(attempt))
        except UsageError as error:
            attempt.refusal = reason_for(error)
        return self._conclude(job, Outcome(attempt.refusal, is_mistake=True))

    def _order(self, attempt: _Attempt) -> TrialRequest:
        goal, current, kept = self._goal, self._search.current.settings, self._options.optimization_log_path
        entry = attempt.entry | {"n_timesteps": int(goal.budget) if goal.unit == "steps" else MOST_STEPS}
        watched = [goal.objective, *(stage.until.metric or "" for stage in current.stages if stage.until)]
        if not any(key.startswith("eval/") for key in watched):
            entry["eval_freq"] = 0
        elif goal.unit == "steps" and goal.objective.startswith("eval/"):
            entry["eval_freq"] = max(1, int(goal.budget) // goal.n_evaluations)
        for key in ("num_threads", "n_workers"):
            if entry.get(key) is None:
                entry[key] = self._jobs.threads
        kind = "trial" if attempt.trial_store is self._study.search else "confirmation"
        folder = kept and kept / f"{kind}_{attempt.trial.number}"
        return TrialRequest(self._search.plan(entry, attempt.seed), goal, self._search.current.source, folder)

    def _take_answer(self, timeout: float) -> bool:
        if (received := self._jobs.receive(timeout)) is None:
            return False
        job, answer = received
        if isinstance(answer, TrialEvaluation):
            job.send(self._goes_on_after(answer, self._running[job]))
        elif job in self._running:
            self._conclude(job, answer)
        return True

    def _goes_on_after(self, evaluation: TrialEvaluation, attempt: _Attempt) -> bool:
        attempt.evaluations.append(evaluation)
        goal, trial = self._goal, attempt.trial
        has_reached = goal.reached(attempt.evaluations) is not None
        with suppress(UpdateFinishedTrialError):
            # One that has reached the target keeps its value, so that the pruner holds later trials against it.
            for number in range(evaluation.number, (goal.n_evaluations if has_reached else evaluation.number) + 1):
                trial.report(goal.value(attempt.evaluations), number)
            if 0 < evaluation.number < goal.n_evaluations:
                # Halving learns of a trial only by being asked about it.
                attempt.is_pruned = bool(trial.should_prune()) and attempt.may_be_pruned and not has_reached
            return not (has_reached or attempt.is_pruned)
        return False

    def _conclude(self, job: Job, outcome: Outcome) -> None:
        attempt = self._running.pop(job)
        is_users_mistake = outcome.is_mistake and attempt.is_current
        # A scheduler's signal reaches the jobs too.
        self._end(attempt, outcome.cause, is_users_mistake or (self._stop.requested and outcome.cause is not None))
        if is_users_mistake:
            raise UsageError(outcome.cause)

    def _end(self, attempt: _Attempt, cause: str | None, was_interrupted: bool) -> None:
        goal, evaluations, value = self._goal, attempt.evaluations, None
        facts: dict[str, Any] = {"evaluations": [own.model_dump() for own in evaluations]}
        if cause is not None:
            for credential in _credentials_in(attempt.entry):  # An env's error may quote one without its name.
                cause = cause.replace(credential, "***")
            facts |= {"cause": masked(cause).encode(errors="replace").decode(), "was_interrupted": was_interrupted}
            state, words = TrialState.FAIL, "failed: " + facts["cause"].partition("\n")[0]
        else:
            last, reached = evaluations[-1], goal.reached(evaluations)
            steps, seconds = reached or (last.steps, last.seconds)
            words = f"{goal.objective} {last.objective:.4g}" if not reached else f"reached {goal.target:g}"
            words = f"{'pruned at ' * attempt.is_pruned}{words} after {steps:,.0f} steps and {seconds:,.1f} s"
            state, value = (
                (TrialState.PRUNED, None) if attempt.is_pruned else (TrialState.COMPLETE, goal.value(evaluations))
            )
        attempt.trial_store.end(attempt.trial, state, value, facts)
        self._say(f"{attempt.title}: {words}")

    def _sampler(self, seed: int) -> optuna.samplers.BaseSampler:
        if self._options.sampler == "random":
            return optuna.samplers.RandomSampler(seed)
        # In groups, so that the keys that the current settings lack are modelled jointly too.
        return optuna.samplers.TPESampler(n_startup_trials=self._options.n_startup_trials, seed=seed, group=True)

    def _pruner(self) -> optuna.pruners.BasePruner:
        warm_up = math.ceil(self._goal.n_evaluations / 3)
        if self._options.pruner == "median":
            return optuna.pruners.MedianPruner(self._options.n_startup_trials, warm_up)
        if self._options.pruner == "halving":
            return optuna.pruners.SuccessiveHalvingPruner(math.ceil(warm_up / 2), reduction_factor=3)
        return optuna.pruners.NopPruner()


def _credentials_in(content: Any) -> Iterator[str]:
    if isinstance(content, Mapping | list):
        for key, value in content.items() if isinstance(content, Mapping) else enumerate(content):
            yield from [str(value)] if is_credential(key, value) else _credentials_in(value)
