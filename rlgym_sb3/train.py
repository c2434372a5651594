"""Train a bot in a new run folder, or go on with a run."""

import argparse
import inspect
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.trust import trusting
from rlgym_sb3.tools.cli.running import number, run_command, whole_number
from rlgym_sb3.tools.cli.training_flags import (
    PAIRS,
    SEVERAL,
    USUAL_ALGO,
    USUAL_ENV,
    Location,
    add_machine_flags,
    add_subject_flags,
    as_arguments,
    changes_asked,
    check_yaml_files,
)
from rlgym_sb3.tune import add_study_flags, tune


def train(
    algo: str | None = None,
    env: Location | None = None,
    *,
    conf_file: Location | None = None,
    hyperparams: Mapping[str, Any] | None = None,
    seed: int | None = None,
    log_folder: Location = "logs",
    uuid: bool = False,
    resume: Location | None = None,
    rollback: int | str | None = None,
    trained_agent: Location | None = None,
    distill: Location | None = None,
    trial_id: int | None = None,
    study_name: str | None = None,
    storage: Location | None = None,
    reset_reward_norm: bool = False,
    warm_up_critic: int = 0,
    trust: bool = False,
    print_config: bool = False,
    verbose: int = 1,
    **settings: Any,
) -> Path:
    """Train as the command does, and return the run's folder. The arguments are the command's flags.

    :param settings: Any of the configuration's keys, such as `n_timesteps`.
    """
    check_yaml_files(conf_file, env)
    # Imported here so that --help and a mistyped flag need not wait for torch.
    from rlgym_sb3.common import validation
    from rlgym_sb3.training.config.references import as_data
    from rlgym_sb3.training.launch import Launch
    from rlgym_sb3.training.logs.console import TrainingConsole
    from rlgym_sb3.training.runs.new_run import plan_new_run

    flags = changes_asked(env, hyperparams, settings)
    seed = validation.whole_number("the seed", None if seed == -1 else seed, least=0)
    given = as_data({"algo": algo, "env": env, "seed": seed, "conf_file": conf_file})
    origins = as_data({"resume": resume, "rollback": rollback, "trained_agent": trained_agent, "distill": distill})
    origins |= {"trial_id": validation.whole_number("--trial-id", trial_id, least=0), "study_name": study_name}
    arguments = {key: value for key, value in (given | origins | flags).items() if value is not None}
    warm_up = validation.whole_number("--warm-up-critic", warm_up_critic, least=0) or 0
    launch = Launch(TrainingConsole(is_quiet=not verbose), arguments, print_config, reset_reward_norm, warm_up)
    if trial_id is None and (study_name or storage):
        raise UsageError("--study-name and --storage need --trial-id or -optimize")
    if resume is not None:
        if trained_agent or distill:
            raise UsageError("--resume goes on with a run, and -i and --distill start a new one: give only one")
        if trial_id is not None:
            raise UsageError("--resume goes on with a run, and --trial-id starts a new one: give only one")
        with trusting(trust):
            return launch.resume(Path(resume), rollback, given, flags)
    if rollback is not None:
        raise UsageError("--rollback needs --resume RUN")
    starts = (origins["trained_agent"] or None, origins["distill"])
    log_folder = Path(log_folder).expanduser()
    if trial_id is None:
        subject = (algo or USUAL_ALGO, given["env"] or USUAL_ENV, given["conf_file"])
        make_plan = partial(plan_new_run, *subject, flags, seed, *starts)
    else:
        from rlgym_sb3.tools.tuning.retraining import plan_trial

        make_plan = partial(plan_trial, given | origins, flags, storage, log_folder)
    with trusting(trust):
        return launch.start(make_plan, log_folder, uuid)


def _run(save_now: str | None = None, optimize_hyperparameters: bool = False, **arguments: Any) -> None:
    if save_now is not None:
        from rlgym_sb3.training.runs.folder import RunFolder

        RunFolder.find(Path(save_now)).ask_to_save()
        print(f"{save_now} has saved.")
        return
    command, other = (tune, train) if optimize_hyperparameters else (train, tune)
    foreign = inspect.signature(other).parameters.keys() - inspect.signature(command).parameters.keys()
    for key in sorted(foreign & arguments.keys()):
        reason = "does not go with" if optimize_hyperparameters else "needs"
        raise UsageError(f"--{key.replace('_', '-')} {reason} -optimize")
    command(**as_arguments(arguments))


def _checkpoint(text: str) -> int | str:
    return text if text == "best" else whole_number(text)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("rlgym-sb3 train", description=__doc__, argument_default=argparse.SUPPRESS)
    steps: dict[str, Any] = {"type": whole_number, "metavar": "STEPS"}

    add = add_subject_flags(parser, "the run's whole budget, or endless")
    add("--print-config", action="store_true", help="print the resolved settings, and train nothing")

    add = parser.add_argument_group("going on").add_argument
    add("--resume", metavar="RUN", help="go on with a run, with whatever has been edited since")
    add("--rollback", type=_checkpoint, metavar="STEPS", help="resume from the checkpoint at these steps, or best")
    add("--reset-reward-norm", action="store_true", help="forget the scale of the old rewards")
    add("--warm-up-critic", **steps, help="train only the critic at first")
    add("-i", "--trained-agent", metavar="PATH", help="start a new run from a zoo name, run, checkpoint, agent or zip")
    add("--distill", metavar="AGENT", help="start a new run by imitating an agent of another observation or network")
    add("--trust", action="store_true", help="let an agent from elsewhere run the code that it brings")

    add = parser.add_argument_group("saving and evaluating").add_argument
    add("-f", "--log-folder", help="where runs go (default: logs)")
    add("-uuid", "--uuid", action="store_true", help="add a unique suffix to the run's name")
    add("--save-freq", **steps, help="between two checkpoints (default: five minutes)")
    add("--save-replay-buffer", action="store_true", help="put the replay buffer in checkpoints")
    add("--save-now", metavar="RUN", help="have the process that trains this run save, and wait until it has")
    add("--eval-freq", **steps, help="between two evaluations; 0 or less is never")
    add("--eval-episodes", type=whole_number, help="episodes, or duels against each rung")
    add("--eval-clip", type=number, metavar="SECONDS", help="record this much play at each evaluation")
    add("--n-eval-envs", type=whole_number, help="the Gymnasium envs of an evaluation")
    add("--eval-env-kwargs", **PAIRS, help="changes to --env-kwargs for evaluation")
    add("--truncate-last-trajectory", help=argparse.SUPPRESS)

    add_machine_flags(parser)

    add = parser.add_argument_group("logging").add_argument
    add("--verbose", type=whole_number, help="0 prints only warnings and errors")
    add("-P", "--progress", action="store_true", help=argparse.SUPPRESS)
    add("--log-interval", type=whole_number, help="rollouts, or off-policy episodes, between two lines of the log")
    add("-tb", "--tensorboard-log", metavar="FOLDER", help="where TensorBoard's files go (default: the run)")
    add("--track", action="store_true", help="log to Weights & Biases")
    add("--wandb-project-name", help="default: sb3")
    add("--wandb-entity")
    add("--wandb-group")
    add("-tags", "--wandb-tags", **SEVERAL)

    add = parser.add_argument_group("tuning").add_argument
    add("--trial-id", type=whole_number, help="train with the settings of this trial of a study")
    add("-optimize", "--optimize-hyperparameters", action="store_true", help="do as rlgym-sb3 tune does")
    add_study_flags(parser)
    run_command(parser, _run, argv)


if __name__ == "__main__":
    main()
