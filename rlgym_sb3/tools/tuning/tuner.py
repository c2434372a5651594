"""One `tune` command: its checks, the search, the confirmation and the report."""

import math
import secrets
import shlex
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from optuna.trial import TrialState

from rlgym_sb3.common.errors import TrainingError, UsageError, missing_extra
from rlgym_sb3.tools.tuning import sampling
from rlgym_sb3.tools.tuning.driver import Attempt, Driver
from rlgym_sb3.tools.tuning.goals import objective_for, settings_of_a_job
from rlgym_sb3.tools.tuning.jobs import Jobs
from rlgym_sb3.tools.tuning.objective import Objective
from rlgym_sb3.tools.tuning.options import MOST_USUAL_STEPS, USUAL_TRIALS, StudyOptions
from rlgym_sb3.tools.tuning.report import RESULT_FILE, make_folder, summary, write_report
from rlgym_sb3.tools.tuning.search import Changes, Search
from rlgym_sb3.tools.tuning.storage import Address, Storage, open_storage
from rlgym_sb3.tools.tuning.study import (
    SAMPLER,
    TRIALS,
    Study,
    StudyDefinition,
    TrialAttributes,
    find_study,
    seed_of,
    usual_name,
)
from rlgym_sb3.tools.tuning.trial import JobRequest, TrialRequest
from rlgym_sb3.training.config.values import ENDLESS, MOST_STEPS, SEED_LIMIT
from rlgym_sb3.training.logs.console import TrainingConsole
from rlgym_sb3.training.runs.run_config import RunConfig
from rlgym_sb3.training.stopping import StopOnSignal

_USUAL_EVALUATIONS = 5
_EVALUATIONS_FOR_A_TARGET = 20


def run_study(search: Search, options: StudyOptions, address: Address, console: TrainingConsole) -> Path:
    """Returns the report's folder."""
    _check_options(search, options)
    name = options.study_name or usual_name(search.current.record.algo, *(run.env_id for run in search.by_env))
    with closing(Jobs(options.n_jobs)) as jobs:
        runs = [search.plan(search.entry_with({}), 0, env=env) for env in range(len(search.by_env))]
        objective = objective_for(runs, options, jobs)
        search.check_by_building(lambda config: _build(config, jobs))
        seed = secrets.randbelow(SEED_LIMIT) if options.seed is None else options.seed
        with open_storage(address) as storage, StopOnSignal() as stop:
            folder = make_folder(options.log_folder, name)
            begun = _stored_definition(storage, name)
            goal = _goal(objective, search, options, begun)
            kept = _go_on_as_begun(search, begun) if begun else []
            asked = StudyDefinition.of(search.by_env, search.space, search.start, goal, seed)
            study = Study.open(storage, name, asked, options.n_best, options.n_seeds)
            if study.definition.format_version > 1:  # Optuna refuses a change to a study's choices.
                search.hide_credentials()
            if study.definition.format_version < 3:
                search.keep_start("shifted")
            console.say(_announcement(study, search, kept))
            tuner = Tuner(study, search, options, Driver(jobs, stop, console.say, options.trial_timeout))
            try:
                tuner.search()
            except UsageError:
                study.discard_if_unused()
                raise
            if is_shared := bool(study.search.trials(TrialState.RUNNING)) and not stop.requested:
                console.say("Another tuner's trials are still running. The last to finish confirms the best.")
            elif study.ranked() and not stop.requested:
                tuner.confirm()
            with storage.locks.turn():
                write_report(study, search, folder, with_pictures=not options.no_optim_plots)
            if study.ranked():
                console.say(f"{summary(study)}\nSettings for --conf-file: {folder / RESULT_FILE}")
            console.say(f"Report: {folder}" + f"\n{_how_to_go_on(options)}" * stop.requested)
            if not (study.ranked() or stop.requested or is_shared):
                for facts in map(TrialAttributes.of, study.search.trials(TrialState.FAIL)):
                    if not facts.was_interrupted:
                        raise TrainingError(f"no trial has finished. The first to fail: {facts.cause}")
    return folder


def _check_options(search: Search, options: StudyOptions) -> None:
    if options.seconds is not None and "n_timesteps" in search.flags:
        raise UsageError("-n and --seconds are both a trial's budget: give only one")
    if options.seconds and options.trial_timeout and options.trial_timeout <= options.seconds:
        raise UsageError("--trial-timeout counts the evaluations too, so it must be well above --seconds")
    if "n_timesteps" in search.flags and search.current.settings.n_timesteps == ENDLESS:
        raise UsageError("a trial cannot be endless: give its budget with -n or --seconds")
    if options.target is not None and len(search.by_env) > 1:
        raise UsageError("--target is for one env, since another would need a target of its own")


def _stored_definition(storage: Storage, name: str) -> StudyDefinition | None:
    with suppress(UsageError):
        return StudyDefinition.read(find_study(storage, name))
    return None


def _go_on_as_begun(search: Search, begun: StudyDefinition) -> list[str]:
    """What the command leaves to the package may have changed with a release. Returns what has."""
    asked = StudyDefinition.of(search.by_env, search.space, None, begun.goal, begun.seed)
    if (begun.algo, begun.env_ids) != (asked.algo, asked.env_ids):
        return []
    shipped_space = search.space
    if asked.space != begun.space:
        search.keep_shipped_space(begun.space)
    kept = ["the search space"] * (search.space != shipped_space)
    precisions = (begun.settings.get("precision"), asked.settings.get("precision"))
    if begun.format_version < 4 and precisions == ("float32", "auto"):
        search.keep_settings({"precision": "float32"})
    return search.keep_shipped_settings(begun.settings, asked.settings) + kept


def _goal(objective: str, search: Search, options: StudyOptions, begun: StudyDefinition | None) -> Objective:
    steps = search.current.settings.n_timesteps
    if "n_timesteps" not in search.flags:
        earlier_steps = begun.goal.budget if begun and begun.goal.unit == "steps" else None
        steps = earlier_steps or (MOST_USUAL_STEPS if steps == ENDLESS else min(steps, MOST_USUAL_STEPS))
    usual = _USUAL_EVALUATIONS if options.target is None else _EVALUATIONS_FOR_A_TARGET
    return Objective(
        objective=objective,
        minimize=options.minimize,
        target=options.target,
        budget=options.seconds or steps,
        unit="steps" if options.seconds is None else "seconds",
        n_evaluations=options.n_evaluations or usual,
    )


def _build(config: RunConfig, jobs: Jobs) -> None:
    """A crash is left for the trials to record."""
    if (outcome := jobs.ask(JobRequest(config))).is_mistake:
        raise UsageError(str(outcome.cause))


def _announcement(study: Study, search: Search, kept: list[str]) -> str:
    goal, begun = study.definition.goal, study.search.count_begun()
    quoted = '"{}"'.format if sys.platform == "win32" else shlex.quote  # cmd knows no single quotes.
    dashboard = f"To watch it: optuna-dashboard {quoted(study.storage.address.for_dashboard)}"
    if find_spec("optuna_dashboard") is None:
        dashboard += f" ({missing_extra('that', 'dashboard')})"
    lines = [
        *dict.fromkeys(note for run in search.by_env for note in run.notes),
        f"Study {study.name!r}{f', after {begun} trials' if begun else ''}: {goal.budget_in_words} a trial, "
        f"for the {'lowest' if goal.is_lower_better else 'highest'} {goal.title}. Ctrl-C stops it.",
        study.definition.other_envs and f"A trial has that in each of {', '.join(study.definition.env_ids)}.",
        kept and f"It keeps the values that it began with, in place of the shipped ones: {', '.join(kept)}",
        f"Searching: {', '.join(search.space)}",
        search.pinned and f"Fixed by the flags: {', '.join(search.pinned)}",
        dashboard,
    ]
    return "\n".join(str(line) for line in lines if line)


def _how_to_go_on(options: StudyOptions) -> str:
    if options.max_total_trials is not None or options.n_trials == 0:
        return "Stopped. The same command goes on."
    more = options.n_trials or USUAL_TRIALS
    return f"Stopped. The same command trains {more} more trials, and with --n-trials 0 it only confirms the best."


class Tuner:
    """Chooses a study's trials, and those that confirm the best of them."""

    def __init__(self, study: Study, search: Search, options: StudyOptions, driver: Driver) -> None:
        self._study, self._search, self._options, self._driver = study, search, options, driver
        self._goal = study.definition.goal
        self._seed = study.definition.seed if options.seed is None else options.seed
        usual = USUAL_TRIALS if options.max_total_trials is None else math.inf
        self._trials_left = usual if options.n_trials is None else options.n_trials
        study.search.study.pruner = sampling.pruner_for(options, self._goal.n_evaluations)

    def search(self) -> None:
        """Where the study has a total, it waits for the other tuners' last trials, and then shares the confirmation."""
        self._driver.drive(self._study.search, self._begin_trial, self._is_full)

    def confirm(self) -> None:
        self._driver.drive(self._study.confirmation, self._begin_confirmation, lambda: True)

    def _is_full(self) -> bool:
        total = self._options.max_total_trials
        return total is not None and self._study.search.count_begun() >= total

    def _begin_trial(self) -> Attempt | None:
        if self._trials_left <= 0 or self._is_full():
            return None
        self._trials_left -= 1
        trial_store, space = self._study.search, self._search.space
        # Seeded for each trial, or a resumed study and a second tuner would both repeat the first one's draws.
        sampler = sampling.sampler_for(self._options, seed_of(self._seed, SAMPLER, trial_store.count_begun()))
        trial_store.study.sampler = sampling.avoiding_failures(sampler, trial_store.study, space)
        if self._study.current() is None:
            trial_store.study.enqueue_trial(self._search.current_params(), {"is_current": True})
        trial = trial_store.begin()
        if is_current := bool(trial.user_attrs.get("is_current")):
            for key in self._search.current_params():
                space[key].suggest(key, trial)
        changes = {} if is_current else {key: dimension.suggest(key, trial) for key, dimension in space.items()}
        entry = None
        with suppress(UsageError):  # Its first request will say why.
            entry = self._search.entry_with(changes)
        trial.set_user_attr("seed", seed := seed_of(self._seed, TRIALS, trial.number))
        for key, value in TrialAttributes.of_settings(changes, entry, self._search.current.record.env).items():
            trial.set_user_attr(key, value)
        title = f"Trial {trial.number}" + ", the current settings" * is_current
        requests = self._requests(lambda: self._search.entry_with(changes), seed, f"trial_{trial.number}")
        return Attempt(trial_store, trial, title, self._goal, requests, entry or {}, is_current, not is_current)

    def _begin_confirmation(self) -> Attempt | None:
        if not (pending := self._study.unconfirmed()):
            return None
        (original, seed), trial_store = pending[0], self._study.confirmation
        entry = self._search.entry_of(original)
        trial = trial_store.begin()
        trial.set_user_attr("of_trial", original.number)
        trial.set_user_attr("seed", seed)
        title = f"Trial {original.number} again, with seed {seed}"
        requests = self._requests(lambda: entry, seed, f"confirmation_{trial.number}")
        return Attempt(trial_store, trial, title, self._goal, requests, entry)

    def _requests(self, entry: Callable[[], Changes], seed: int, name: str) -> list[Callable[[], TrialRequest]]:
        goal, search, kept = self._goal, self._search, self._options.optimization_log_path

        def request(env: int) -> TrialRequest:
            settings = {**entry(), "n_timesteps": int(goal.budget) if goal.unit == "steps" else MOST_STEPS}
            settings |= settings_of_a_job(search.current.settings, settings, goal, self._driver.jobs.threads)
            return TrialRequest(
                search.plan(settings, seed, env=env), goal, search.by_env[env].source, kept and kept / name
            )

        return [partial(request, env) for env in range(len(search.by_env))]
