"""Runs the chosen parts of the chosen jobs, and reports."""

import sys
from argparse import Namespace
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

from benchmarks.measuring import judge
from benchmarks.rivals import charts, learning, report
from benchmarks.rivals.apart import call_apart
from benchmarks.rivals.contenders import CONTENDERS, RIVAL, STOCK_ALIKE, changed, default_settings
from benchmarks.rivals.entrant import ContenderError, Entrant
from benchmarks.rivals.jobs import JOBS, LEARNING_JOB, Job, Settings
from benchmarks.rivals.options import parse_options
from benchmarks.rivals.race import Race
from benchmarks.rivals.results import Results
from benchmarks.rivals.tuning import tune

_ROUNDS = 7
_FEW_ROUNDS = 3


def main() -> None:
    options = parse_options()
    results = Results(options.out)
    try:
        if options.parts or options.tune:
            names = available_contenders(options)
            if options.tune or set(options.parts) - {"learning"}:
                for job_name in options.jobs:
                    run_job(job_name, names, options, results)
            if "learning" in options.parts:
                run_learning(names, options)
    except ContenderError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    if options.parts or not options.tune:
        present(results, options)


def available_contenders(options: Namespace) -> list[str]:
    names = list(options.contenders)
    if RIVAL in names and not options.rival_python:
        print(f"{RIVAL} is left out, and so are the targets against it: see --help for --rival-python.")
        names.remove(RIVAL)
    if "task-bfloat16" in names and not call_apart("bound:offers_bfloat16", options.device):
        print(f"task-bfloat16 is left out: this {options.device} has no bfloat16 arithmetic.")
        names.remove("task-bfloat16")
    return names


def resized(job: Job, options: Namespace) -> Job:
    sizes = {size: getattr(options, size) or getattr(job, size) for size in ("rollout", "batch", "width")}
    return replace(job, device=options.device, **sizes)


def settings_for(name: str, job: Job, options: Namespace) -> Settings:
    changes = {knob: value for owner, knob, value in options.set if owner == name}
    settings = changed(name, default_settings(name, job, options.cores), **changes)
    if options.tune:
        race = Race(job, options.rounds or _FEW_ROUNDS, options.seconds, options.rival_python)
        settings = tune(name, settings, options.tune, race, options.cores)
    return settings


def run_job(job_name: str, names: list[str], options: Namespace, results: Results) -> None:
    job = resized(JOBS[job_name], options)
    rounds = options.rounds or (_FEW_ROUNDS if job_name == "heavy" else _ROUNDS)
    print(f"\n{job_name}", flush=True)
    settings = {name: settings_for(name, job, options) for name in names if CONTENDERS[name].can_play(job)}
    save = partial(results.add, job_name, job, options.cores)
    if "speed" in options.parts and settings:
        entries = {name: (name, own) for name, own in settings.items()}
        if {"task", "task-stock"} <= settings.keys() and settings["task"] != settings["task-stock"]:
            entries[STOCK_ALIKE] = (STOCK_ALIKE, settings["task"])
        save("speed", Race(job, rounds, options.seconds, options.rival_python).run(entries))
    if "bound" in options.parts:
        save("bound", call_apart("bound:measure_bound", job, options.cores, rounds))
    if "collection" in options.parts and CONTENDERS["task"].can_play(job):
        short_turns = (3 * rounds, options.seconds / 5)
        save("collection", call_apart("collecting:measure_collection", job, options.cores, *short_turns))
    if "memory" in options.parts:
        save("memory", {name: weighed(name, job, own, options) for name, own in settings.items()})


def weighed(name: str, job: Job, settings: Settings, options: Namespace) -> dict[str, Any]:
    """Alone, because PSS would split the libraries' pages among all the contenders that are alive."""
    with closing(Entrant(name, job, settings, options.rival_python)) as entrant:
        return {"megabytes": entrant.peak_megabytes(), "settings": settings._asdict()}


def run_learning(names: list[str], options: Namespace) -> None:
    for seed, name in product(options.seeds, (name for name in ("python", RIVAL) if name in names)):
        print(f"learning: {name}, seed {seed}", flush=True)
        job = replace(resized(LEARNING_JOB, options), seed=seed)
        learning.learn(name, job, options.learning_steps, options.out, options.cores, options.rival_python)


def present(results: Results, options: Namespace) -> None:
    curves = learning.gather_curves(options.out, options.learning_steps)
    if not (results.jobs or curves):
        print(f"{options.out} holds no figures.", file=sys.stderr)
        sys.exit(2)
    for name, figures in results.jobs.items():
        report.print_job(name, figures)
    if speeds := {name: figures["speed"] for name, figures in results.jobs.items() if "speed" in figures}:
        charts.draw_speeds(speeds, options.out / "speed.svg")
    if curves:
        report.print_learning(curves)
        charts.draw_learning(curves, options.out / "learning.svg")
    print(f"\nThe figures and charts are in {options.out}.\n")
    judge(*(target for name, figures in results.jobs.items() for target in report.targets_of(name, figures)))


if __name__ == "__main__":
    main()
