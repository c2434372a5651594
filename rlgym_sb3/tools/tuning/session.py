"""One `tune` command: its checks, the search, the confirmation and the report."""

import secrets
import shlex
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

from optuna.trial import TrialState

from rlgym_sb3.common.errors import TrainingError, UsageError, missing_extra, unknown_name
from rlgym_sb3.tools.tuning.definition import StudyDefinition, usual_name
from rlgym_sb3.tools.tuning.jobs import Jobs
from rlgym_sb3.tools.tuning.messages import JobRequest, ProbeRequest
from rlgym_sb3.tools.tuning.objective import PLAYED, Objective
from rlgym_sb3.tools.tuning.options import USUAL_TRIALS, StudyOptions
from rlgym_sb3.tools.tuning.report import make_folder, write_report
from rlgym_sb3.tools.tuning.result import RESULT_FILE, summary
from rlgym_sb3.tools.tuning.search import Search
from rlgym_sb3.tools.tuning.storage import Address, open_storage
from rlgym_sb3.tools.tuning.study import Study
from rlgym_sb3.tools.tuning.trial_store import TrialAttributes
from rlgym_sb3.tools.tuning.tuner import Tuner
from rlgym_sb3.training.config.values import ENDLESS, SEED_LIMIT
from rlgym_sb3.training.logs.console import TrainingConsole
from rlgym_sb3.training.runs.run_config import RunConfig
from rlgym_sb3.training.stopping import StopOnSignal

_USUAL_EVALUATIONS = 5
_EVALUATIONS_FOR_A_TARGET = 20


def run_study(search: Search, options: StudyOptions, address: Address, console: TrainingConsole) -> Path:
    """Returns the report's folder."""
    _check_options(search, options)
    name = options.study_name or usual_name(search.current.record.algo, search.current.env_id)
    with closing(Jobs(options.n_jobs)) as jobs:
        goal = _goal(search, options, _objective(search, options.objective, jobs))
        search.check_by_building(lambda plan: _build(plan, jobs))
        seed = secrets.randbelow(SEED_LIMIT) if options.seed is None else options.seed
        with open_storage(address) as storage, StopOnSignal() as stop:
            folder = make_folder(options.log_folder, name)
            study = Study.open(storage, name, StudyDefinition.of(search, goal, seed), options.n_best, options.n_seeds)
            if study.definition.format_version > 1:  # Optuna refuses a change to a study's choices.
                search.hide_credentials()
            console.say(_announcement(study, search))
            tuner = Tuner(study, search, options, jobs, stop, console.say)
            try:
                tuner.search()
            except UsageError:
                study.discard_if_barren()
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
                _require_no_failure(study)
    return folder


def _check_options(search: Search, options: StudyOptions) -> None:
    if options.seconds is not None and "n_timesteps" in search.flags:
        raise UsageError("-n and --seconds are both a trial's budget: give only one")
    if options.seconds and options.trial_timeout and options.trial_timeout <= options.seconds:
        raise UsageError("--trial-timeout counts the evaluations too, so it must be well above --seconds")
    if options.seconds is None and search.current.settings.n_timesteps == ENDLESS:
        raise UsageError("a trial cannot be endless: give its budget with -n or --seconds")
    if options.objective not in (None, *PLAYED) and "/" not in (options.objective or ""):
        unknown = unknown_name("objective", options.objective, PLAYED)
        raise UsageError(f"{unknown}; or a key of the log, such as game/touches_per_minute")


def _objective(search: Search, asked: str | None, jobs: Jobs) -> str:
    is_logged = asked not in (None, *PLAYED)
    outcome = jobs.ask((JobRequest if is_logged else ProbeRequest)(search.plan(search.entry_with({}), 0)))
    if outcome.cause is not None:
        raise UsageError(outcome.cause) if outcome.is_mistake else TrainingError(f"the env failed: {outcome.cause}")
    if asked and not is_logged and asked not in outcome.objectives:
        known = " or ".join(outcome.objectives)
        raise UsageError(f"--objective: {search.current.env_id} has no {asked}. Give {known}, or a key of the log.")
    return asked or outcome.objectives[0]


def _goal(search: Search, options: StudyOptions, objective: str) -> Objective:
    if options.target is not None and objective in PLAYED[:2] and not 0 <= options.target <= 1:
        raise UsageError(f"--target: {objective} is from 0 to 1, so it cannot reach {options.target:g}")
    usual = _USUAL_EVALUATIONS if options.target is None else _EVALUATIONS_FOR_A_TARGET
    return Objective(
        objective=objective,
        minimize=options.minimize,
        target=options.target,
        budget=options.seconds or search.current.settings.n_timesteps,
        unit="steps" if options.seconds is None else "seconds",
        n_evaluations=options.n_evaluations or usual,
    )


def _build(plan: RunConfig, jobs: Jobs) -> None:
    """A crash is left for the trials to record."""
    if (outcome := jobs.ask(JobRequest(plan))).is_mistake:
        raise UsageError(outcome.cause)


def _announcement(study: Study, search: Search) -> str:
    goal, begun = study.definition.goal, study.search.count_begun()
    dashboard = f"To watch it: optuna-dashboard {shlex.quote(study.storage.address.for_dashboard)}"
    if find_spec("optuna_dashboard") is None:
        dashboard += f" ({missing_extra('that', 'dashboard')})"
    lines = [
        *search.current.notes,
        f"Study {study.name!r}{f', after {begun} trials' if begun else ''}: {goal.budget_in_words} a trial, "
        f"for the {'lowest' if goal.is_lower_better else 'highest'} {goal.title}. Ctrl-C stops it.",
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


def _require_no_failure(study: Study) -> None:
    for facts in map(TrialAttributes.of, study.search.trials(TrialState.FAIL)):
        if not facts.was_interrupted:
            raise TrainingError(f"no trial has finished. The first to fail: {facts.cause}")
