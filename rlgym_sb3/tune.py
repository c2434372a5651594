"""Search for the settings that play best, and confirm them on fresh seeds."""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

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
    add_flags,
    as_arguments,
    changes_asked,
    parameters_of,
)
from rlgym_sb3.tools.cli.running import run_command
from rlgym_sb3.tools.tuning.options import StudyOptions
from rlgym_sb3.training.config.references import as_data
from rlgym_sb3.training.config.settings import RunSettings
from rlgym_sb3.training.config.values import Flag, Section

# A study decides by itself when a trial is evaluated, and what it saves and logs.
_SETTINGS_WITH_FLAGS = (
    *("n_timesteps", "env_kwargs", "gym_packages", "eval_episodes", "eval_opponents", "eval_start"),
    *("n_eval_envs", "eval_env_kwargs", "device", "num_threads", "vec_env"),
)


def tune(
    algo: Annotated[str | None, Flag(Section.SUBJECT)] = None,
    env: Annotated[Sequence[Location] | Location | None, Flag(Section.SUBJECT)] = None,
    *,
    conf_file: ConfFile = None,
    hyperparams: Hyperparams = None,
    trained_agent: TrainedAgent = None,
    resume: Annotated[Location | None, Flag(Section.ALONG_A_RUN, "RUN")] = None,
    trust: Trust = False,
    search_space: Annotated[Location | Mapping[str, Any] | None, Flag(Section.OBJECTIVE, "FILE")] = None,
    storage: StorageLocation = None,
    verbose: Verbosity = 1,
    **settings: Any,
) -> Path:
    """Search for the settings that play best, as the command `tune` does.

    :param algo: The algorithm, such as `dqn`. By default `ppo`.
    :param env: A task's id or YAML file, a Gymnasium id, `module:name` or `file.py:name`. By default it is
        `Soccar1v1-v1`. With several, each trial trains in all of them, and is judged by its mean.
    :param conf_file: A YAML file of settings, or a Python file with a dict `hyperparams`. By default it is the shipped
        `hyperparams/<algo>.yml`.
    :param hyperparams: Settings that override the file's. A dotted key changes one item of a dict.
    :param trained_agent: A zoo name, run, checkpoint, agent or SB3 zip from which each trial starts.
    :param resume: A run to train to its end. At intervals, branches of it try other settings, and it goes on from
        the best.
    :param trust: Whether the run, the trained agent and the opponents may run the code that they bring.
    :param search_space: A YAML file of the settings to search or, in Python, a dict of them. By default it is the
        shipped `hyperparams/search_spaces/<algo>.yml`.
    :param storage: The file or the `postgresql://user@host/database` that holds the study. By default it is
        `<log folder>/studies/studies.db`.
    :param verbose: With 0, only warnings and errors are printed.
    :param settings: Any of the tuning options, such as `n_trials`, and any of the training settings, such as
        `n_timesteps`, which then hold for every trial. The settings reference lists both.
    :return: The folder of the report and of `best.yml`.
    """
    # Imported here so that --help and a mistyped flag need not wait for torch.
    from rlgym_sb3.tools.tuning.along_a_run import TunedRun, tune_run
    from rlgym_sb3.tools.tuning.search import Search
    from rlgym_sb3.tools.tuning.storage import Address
    from rlgym_sb3.tools.tuning.tuner import run_study
    from rlgym_sb3.training.distributed.rank import Rank
    from rlgym_sb3.training.logs.console import TrainingConsole

    if Rank.from_environment():  # Its jobs would take themselves for ranks.
        raise UsageError("tune does not run under torchrun: give several tune commands one --storage")
    options = StudyOptions.take_from(settings)
    options.check(is_along_a_run=resume is not None)
    envs = list(env) if isinstance(env, list | tuple) and env else [env]
    flags = changes_asked(envs, hyperparams, settings)
    address = Address.read(storage, options.log_folder)
    envs, file, start, space = as_data([envs, conf_file, trained_agent, search_space])
    console = TrainingConsole(is_quiet=not verbose)
    with trusting(trust):
        if resume is None:
            search = Search(
                algo or USUAL_ALGO, [USUAL_ENV if name is None else name for name in envs], file, flags, start, space
            )
            return run_study(search, options, address, console)
        if start or len(envs) > 1:
            raise UsageError("--resume goes on with one run, so it takes neither -i nor several envs")
        run = TunedRun(Path(resume), {"algo": algo, "env": envs[0], "conf_file": file}, flags, console)
        return tune_run(run, space, options, address)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("rlgym-sb3 tune", description=__doc__, argument_default=argparse.SUPPRESS)
    settings = {key: RunSettings.model_fields[key] for key in _SETTINGS_WITH_FLAGS}
    add_flags(parser, parameters_of(tune) | settings | StudyOptions.model_fields)
    run_command(parser, lambda **parsed: tune(**as_arguments(parsed)), argv)


if __name__ == "__main__":
    main()
