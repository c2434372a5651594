"""Search for the settings that play best, and confirm them on fresh seeds."""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.trust import trusting
from rlgym_sb3.tools.cli.running import number, run_command, whole_number
from rlgym_sb3.tools.cli.training_flags import (
    PAIRS,
    USUAL_ALGO,
    USUAL_ENV,
    Location,
    add_machine_flags,
    add_subject_flags,
    as_arguments,
    changes_asked,
)


def tune(
    algo: str = USUAL_ALGO,
    env: Location = USUAL_ENV,
    *,
    conf_file: Location | None = None,
    hyperparams: Mapping[str, Any] | None = None,
    trained_agent: Location | None = None,
    trust: bool = False,
    search_space: Location | Mapping[str, Any] | None = None,
    objective: str | None = None,
    minimize: bool = False,
    target: float | None = None,
    seconds: float | None = None,
    trial_timeout: float | None = None,
    n_evaluations: int | None = None,
    n_trials: int | None = None,
    max_total_trials: int | None = None,
    n_jobs: int = 1,
    sampler: str = "tpe",
    pruner: str = "median",
    n_startup_trials: int = 10,
    n_best: int = 3,
    n_seeds: int = 3,
    seed: int | None = None,
    study_name: str | None = None,
    storage: Location | None = None,
    log_folder: Location = "logs",
    optimization_log_path: Location | None = None,
    no_optim_plots: bool = False,
    verbose: int = 1,
    **settings: Any,
) -> Path:
    """Tune as the command does, and return the folder of the report and of best.yml. The arguments are its flags.

    :param search_space: A file, or what one would hold.
    :param settings: Any of the configuration's keys, such as `n_timesteps`. They hold for every trial.
    """
    # Imported here so that --help and a mistyped flag need not wait for torch.
    from rlgym_sb3.tools.tuning.options import Options
    from rlgym_sb3.tools.tuning.search import Search
    from rlgym_sb3.tools.tuning.session import run_study
    from rlgym_sb3.tools.tuning.storage import Address
    from rlgym_sb3.training.config.references import as_data
    from rlgym_sb3.training.distributed.rank import Rank
    from rlgym_sb3.training.logs.console import TrainingConsole

    if Rank.from_environment():  # Its jobs would take themselves for ranks.
        raise UsageError("tune does not run under torchrun: give several tune commands one --storage")
    flags = changes_asked(env, hyperparams, settings)
    options = Options.read(
        objective=objective,
        minimize=minimize,
        target=target,
        seconds=seconds,
        trial_timeout=trial_timeout,
        n_evaluations=n_evaluations,
        n_trials=n_trials,
        max_total_trials=max_total_trials,
        n_jobs=n_jobs,
        sampler=sampler,
        pruner=pruner,
        n_startup_trials=n_startup_trials,
        n_best=n_best,
        n_seeds=n_seeds,
        seed=None if seed == -1 else seed,
        study_name=study_name,
        log_folder=log_folder,
        optimization_log_path=optimization_log_path,
        no_optim_plots=no_optim_plots,
    )
    address = Address.read(storage, options.log_folder)
    with trusting(trust):
        start, space = as_data(trained_agent), as_data(search_space)
        search = Search(algo, as_data(env), as_data(conf_file), flags, start, space)
        return run_study(search, options, address, TrainingConsole(is_quiet=not verbose))


def add_study_flags(parser: argparse.ArgumentParser) -> None:
    count: dict[str, Any] = {"type": whole_number, "metavar": "N"}

    add = parser.add_argument_group("what a study looks for").add_argument
    add("--search-space", metavar="FILE", help="YAML (default: hyperparams/search_spaces/<algo>.yml)")
    add("--objective", help="score, success_rate, mean_reward or a key of the log (default: the first that suits)")
    add("--minimize", action="store_true", help="a lower objective is better")
    add("--target", type=number, help="look for the fewest steps, or with --seconds the least time, to this objective")
    add("--seconds", type=number, help="a trial's budget in seconds of training, in place of -n")

    add = parser.add_argument_group("how it searches").add_argument
    add("--n-trials", **count, help="the trials of this command (default: 50, or all that the total leaves)")
    add("--max-total-trials", **count, help="the trials of the whole study, over all commands and machines")
    add("--n-jobs", **count, help="trials at once, in processes that divide the cores; -1 is one a core (default: 1)")
    add("--sampler", choices=("tpe", "random", "auto"), help="default: tpe, which auto is too")
    add("--pruner", choices=("median", "halving", "none"), help="what stops weak trials early (default: median)")
    add("--n-startup-trials", **count, help="the trials before tpe and the median pruner begin (default: 10)")
    add("--n-evaluations", **count, help="in each trial (default: 5, or 20 with --target)")
    add("--trial-timeout", type=number, metavar="SECONDS", help="fail a trial that takes longer, evaluations included")
    add("--n-best", **count, help="the best trials that are trained again beside the current settings (default: 3)")
    add("--n-seeds", **count, help="the fresh seeds that each of those gets; 0 confirms nothing (default: 3)")

    add = parser.add_argument_group("where it is kept").add_argument
    add("--study-name", help="a study that exists goes on (default: <algo>-<env>)")
    add("--storage", help="a file, or postgresql://user@host/database (default: <log folder>/studies/studies.db)")
    add("--optimization-log-path", metavar="FOLDER", help="keep each trial's run here")
    add("--no-optim-plots", action="store_true", help="leave the pictures out of the report")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("rlgym-sb3 tune", description=__doc__, argument_default=argparse.SUPPRESS)
    add = add_subject_flags(parser, "a trial's budget (default: the entry's)")
    add("-i", "--trained-agent", metavar="PATH", help="start each trial from a zoo name, run, checkpoint, agent or zip")
    add("--trust", action="store_true", help="let that agent and the opponents run the code that they bring")
    add("--eval-episodes", type=whole_number, help="an evaluation's episodes, or its duels against each opponent")
    add("--n-eval-envs", type=whole_number, help="the Gymnasium envs of an evaluation")
    add("--eval-env-kwargs", **PAIRS, help="changes to --env-kwargs for evaluation")
    add("-f", "--log-folder", help="where studies/ goes (default: logs)")
    add("--verbose", type=whole_number, help="0 prints only warnings and errors")
    add_study_flags(parser)
    add_machine_flags(parser)
    run_command(parser, lambda **parsed: tune(**as_arguments(parsed)), argv)


if __name__ == "__main__":
    main()
