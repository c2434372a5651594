"""Train a bot in a new run folder, or go on with a run."""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from rlgym_sb3.common import validation
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.trust import trusting
from rlgym_sb3.tools.cli.flags import (
    USUAL_ALGO,
    USUAL_ENV,
    ConfFile,
    Hyperparams,
    Location,
    StorageLocation,
    TrainedAgent,
    Trust,
    Verbosity,
    WandbFlags,
    add_flags,
    as_arguments,
    changes_asked,
    check_yaml_files,
    parameters_of,
)
from rlgym_sb3.tools.cli.running import run_command
from rlgym_sb3.tools.tuning.options import StudyOptions
from rlgym_sb3.training.config.references import as_data
from rlgym_sb3.training.config.settings import RunSettings
from rlgym_sb3.training.config.values import Flag, Section
from rlgym_sb3.tune import tune


def train(
    algo: Annotated[str | None, Flag(Section.SUBJECT)] = None,
    env: Annotated[Location | None, Flag(Section.SUBJECT)] = None,
    *,
    conf_file: ConfFile = None,
    hyperparams: Hyperparams = None,
    seed: Annotated[int | None, Flag(Section.SUBJECT)] = None,
    log_folder: Annotated[Location, Flag(Section.SAVING, "FOLDER", "-f")] = "logs",
    uuid: Annotated[bool, Flag(Section.SAVING, alias="-uuid")] = False,
    resume: Annotated[Location | None, Flag(Section.START, "RUN")] = None,
    rollback: Annotated[int | str | None, Flag(Section.START, "STEPS", words=("best",))] = None,
    trained_agent: TrainedAgent = None,
    distill: Annotated[Location | None, Flag(Section.START, "AGENT")] = None,
    trial_id: Annotated[int | None, Flag(Section.START)] = None,
    study_name: Annotated[str | None, Flag(Section.STUDY, "NAME")] = None,
    storage: StorageLocation = None,
    reset_reward_norm: Annotated[bool, Flag(Section.START)] = False,
    warm_up_critic: Annotated[int, Flag(Section.START, "STEPS")] = 0,
    trust: Trust = False,
    print_config: Annotated[bool, Flag(Section.SUBJECT)] = False,
    verbose: Verbosity = 1,
    **settings: Any,
) -> Path:
    """Train a bot in a new run folder, or go on with a run, as the command `train` does.

    :param algo: The algorithm, such as `ppo` or `dqn`. By default it is `ppo`.
    :param env: A task's id or YAML file, a Gymnasium id, `module:name` or `file.py:name`. By default it is
        `Soccar1v1-v1`.
    :param conf_file: A YAML file of settings, or a Python file with a dict `hyperparams`. By default it is the shipped
        `hyperparams/<algo>.yml`.
    :param hyperparams: Settings that override the file's. A dotted key changes one item of a dict.
    :param seed: The random seed. By default it is a new one.
    :param log_folder: The folder in which runs go.
    :param uuid: Whether to add a unique suffix to the run's name.
    :param resume: A run to go on with. Whatever has been edited since it stopped takes effect.
    :param rollback: With `resume`, the step count of the checkpoint to go on from, or `best`.
    :param trained_agent: A zoo name, run, checkpoint, agent or SB3 zip from which a new run starts.
    :param distill: An agent or a public bot that a new run begins by imitating. It may have another observation or
        network.
    :param trial_id: The number of a study's trial, whose settings the new run takes.
    :param study_name: The study's name. By default it is `<algo>-<env>`.
    :param storage: The file or the `postgresql://user@host/database` that holds the study. By default it is
        `<log folder>/studies/studies.db`.
    :param reset_reward_norm: Whether to forget the scale of the old rewards.
    :param warm_up_critic: The steps for which only the critic is trained at first.
    :param trust: Whether a run or an agent from elsewhere may run the code that it brings.
    :param print_config: Whether to print the resolved settings, and train nothing.
    :param verbose: With 0, only warnings and errors are printed.
    :param settings: Any of the training settings, such as `n_timesteps`. They override the file's.
    :return: The run's folder.
    """
    check_yaml_files(conf_file, env)
    # Imported here so that --help and a mistyped flag need not wait for torch.
    from rlgym_sb3.training.launch import LaunchOptions, resume_run, start_run
    from rlgym_sb3.training.logs.console import TrainingConsole
    from rlgym_sb3.training.runs.new_run import plan_new_run

    flags = changes_asked([env], hyperparams, settings)
    seed = validation.whole_number("the seed", None if seed == -1 else seed, least=0)
    given = as_data({"algo": algo, "env": env, "seed": seed, "conf_file": conf_file})
    origins = as_data({"resume": resume, "rollback": rollback, "trained_agent": trained_agent, "distill": distill})
    origins |= {"trial_id": validation.whole_number("--trial-id", trial_id, least=0), "study_name": study_name}
    arguments = {key: value for key, value in (given | origins | flags).items() if value is not None}
    warm_up = validation.whole_number("--warm-up-critic", warm_up_critic, least=0) or 0
    options = LaunchOptions(TrainingConsole(is_quiet=not verbose), arguments, print_config, reset_reward_norm, warm_up)
    if trial_id is None and (study_name or storage):
        raise UsageError("--study-name and --storage need --trial-id or -optimize")
    if resume is not None:
        if trained_agent or distill:
            raise UsageError("--resume goes on with a run, and -i and --distill start a new one: give only one")
        if trial_id is not None:
            raise UsageError("--resume goes on with a run, and --trial-id starts a new one: give only one")
        with trusting(trust):
            return resume_run(options, Path(resume), rollback, given, flags)
    if rollback is not None:
        raise UsageError("--rollback needs --resume RUN")
    starts = (origins["trained_agent"] or None, origins["distill"])
    log_folder = Path(log_folder).expanduser()
    if trial_id is None:
        subject = (algo or USUAL_ALGO, given["env"] or USUAL_ENV, given["conf_file"])
        make_config = partial(plan_new_run, *subject, flags, seed, *starts)
    else:
        from rlgym_sb3.tools.tuning.retraining import plan_trial

        make_config = partial(plan_trial, given | origins, flags, storage, log_folder)
    with trusting(trust):
        return start_run(options, make_config, log_folder, uuid)


def _run(save_now: str | None = None, optimize_hyperparameters: bool = False, **arguments: Any) -> None:
    if save_now is not None:
        from rlgym_sb3.training.runs.folder import RunFolder

        RunFolder.find(Path(save_now)).ask_to_save()
        print(f"{save_now} has saved.")
        return
    of_train, of_tune = parameters_of(train).keys(), parameters_of(tune).keys() | StudyOptions.model_fields.keys()
    command, foreign = (tune, of_train - of_tune) if optimize_hyperparameters else (train, of_tune - of_train)
    for key in sorted(foreign & arguments.keys()):
        reason = "does not go with" if optimize_hyperparameters else "needs"
        raise UsageError(f"--{key.replace('_', '-')} {reason} -optimize")
    command(**as_arguments(arguments))


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("rlgym-sb3 train", description=__doc__, argument_default=argparse.SUPPRESS)
    fields = parameters_of(train) | RunSettings.model_fields | WandbFlags.model_fields
    of_studies = parameters_of(tune) | StudyOptions.model_fields
    add = add_flags(parser, fields | {name: field for name, field in of_studies.items() if name not in fields})
    add[Section.SAVING](
        "--save-now", metavar="RUN", help="Have the process that trains this run save, and wait for it."
    )
    add[Section.OBJECTIVE]("-optimize", "--optimize-hyperparameters", action="store_true", help="Do as tune does.")
    parser.add_argument("--truncate-last-trajectory", help=argparse.SUPPRESS)
    parser.add_argument("-P", "--progress", action="store_true", help=argparse.SUPPRESS)
    run_command(parser, _run, argv)


if __name__ == "__main__":
    main()
