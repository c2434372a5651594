"""Train a bot in a new run folder, or go on with a run."""

import argparse
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rlgym_sb3.command_line import run_command, whole_number
from rlgym_sb3.errors import UsageError

Location = str | os.PathLike[str]

_WANDB_FLAGS = {"wandb_project_name": "project", "wandb_entity": "entity", "wandb_group": "group", "wandb_tags": "tags"}
# As in rl-zoo, -1 means "not given".
_UNSET_BY_MINUS_ONE = ("n_timesteps", "num_threads", "log_interval")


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
    # Imported here so that --help and a mistyped flag need not wait for torch.
    from rlgym_sb3 import validation
    from rlgym_sb3.harness.config.references import as_data
    from rlgym_sb3.harness.launch import Launch
    from rlgym_sb3.harness.plan import plan_new_run
    from rlgym_sb3.harness.tracking.console import TrainingConsole

    if not isinstance(hyperparams, Mapping | None) or not isinstance(env, str | os.PathLike | None):
        raise UsageError("env is an id, a file or module:name, and hyperparams is a dict")
    flags = as_data(_as_flags(settings) | dict(hyperparams or {}))
    seed = validation.whole_number("the seed", None if seed == -1 else seed, least=0)
    given = as_data({"algo": algo, "env": env, "seed": seed, "conf_file": conf_file})
    origins = as_data({"resume": resume, "rollback": rollback, "trained_agent": trained_agent, "distill": distill})
    arguments = {key: value for key, value in (given | origins | flags).items() if value is not None}
    warm_up = validation.whole_number("--warm-up-critic", warm_up_critic, least=0) or 0
    launch = Launch(TrainingConsole(is_quiet=not verbose), arguments, print_config, reset_reward_norm, warm_up)
    if resume is not None:
        if trained_agent or distill:
            raise UsageError("--resume goes on with a run, and -i and --distill start a new one: give only one")
        return launch.resume(Path(resume), rollback, given, flags, trust)
    if rollback is not None:
        raise UsageError("--rollback needs --resume RUN")
    starts = (origins["trained_agent"] or None, origins["distill"])
    plan = plan_new_run(algo or "ppo", given["env"] or "Soccar1v1-v0", given["conf_file"], flags, seed, *starts, trust)
    return launch.start(plan, Path(log_folder).expanduser(), uuid)


def _as_flags(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Dicts of arguments are laid over those of the file, item by item."""
    flags: dict[str, Any] = {}
    for key, value in settings.items():
        if key in ("env_kwargs", "eval_env_kwargs", "wandb") and isinstance(value, Mapping):
            flags |= {f"{key}.{name}": own for name, own in value.items()}
        elif value is not None and not (key in _UNSET_BY_MINUS_ONE and value == -1):
            flags[f"wandb.{_WANDB_FLAGS[key]}" if key in _WANDB_FLAGS else key] = value
    return flags


def _run(save_now: str | None = None, **arguments: Any) -> None:
    if save_now is not None:
        from rlgym_sb3.harness.run_folder import RunFolder

        RunFolder.find(Path(save_now)).ask_to_save()
        print(f"{save_now} has saved.")
        return
    for key in ("hyperparams", "env_kwargs", "eval_env_kwargs"):
        if key in arguments:
            arguments[key] = _read_pairs(arguments[key])
    # Accepted for rl-zoo's sake: a terminal always gets the bar, and an episode that was cut is always truncated.
    train(**{key: own for key, own in arguments.items() if key not in ("progress", "truncate_last_trajectory")})


def _read_pairs(pairs: Sequence[str]) -> dict[str, Any]:
    from rlgym_sb3.harness.config.expressions import read_argument

    values: dict[str, Any] = {}
    for key, colon, text in (pair.partition(":") for pair in pairs):
        if not (key and colon and text.strip()) or key in values:
            reason = "is repeated" if key in values else "should be key:value, with no space after the colon"
            raise UsageError(f"in the flags: {key + colon + text!r:.100} {reason}")
        try:
            values[key] = read_argument(text.strip())
        except ValueError as error:
            raise UsageError(f"in the flags: {key}: {error}") from None
    return values


def _budget(text: str) -> float:
    return math.inf if text in ("endless", "inf") else whole_number(text)


def _checkpoint(text: str) -> int | str:
    return text if text == "best" else whole_number(text)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("rlgym-sb3 train", description=__doc__, argument_default=argparse.SUPPRESS)
    pairs: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "KEY:VALUE"}
    steps: dict[str, Any] = {"type": whole_number, "metavar": "STEPS"}

    add = parser.add_argument_group("what to train").add_argument
    add("--algo", help="the algorithm (default: ppo)")
    add("--env", help="a task or Gymnasium id, task.yml, module:name or file.py:name (default: Soccar1v1-v0)")
    add("-n", "--n-timesteps", type=_budget, metavar="STEPS", help="the run's whole budget, or endless")
    add("--seed", type=whole_number, help="the random seed (default: a new one)")
    add("-conf", "--conf-file", help="YAML, or Python with a dict hyperparams (default: hyperparams/<algo>.yml)")
    add("-params", "--hyperparams", **pairs, help="settings that win over the file's")
    add("--env-kwargs", **pairs, help="changes to a task, or a factory's or Gymnasium env's arguments")
    add("--gym-packages", nargs="+", metavar="MODULE", help="modules that register Gymnasium envs")
    add("--print-config", action="store_true", help="print the resolved settings, and train nothing")

    add = parser.add_argument_group("going on").add_argument
    add("--resume", metavar="RUN", help="go on with a run, with whatever has been edited since")
    add("--rollback", type=_checkpoint, metavar="STEPS", help="resume from the checkpoint at these steps, or best")
    add("--reset-reward-norm", action="store_true", help="forget the scale of the old rewards")
    add("--warm-up-critic", **steps, help="train only the critic at first")
    add("-i", "--trained-agent", metavar="PATH", help="start a new run from a run, checkpoint, agent or zip file")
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
    add("--n-eval-envs", type=whole_number, help="the Gymnasium envs of an evaluation")
    add("--eval-env-kwargs", **pairs, help="changes to --env-kwargs for evaluation")
    add("--truncate-last-trajectory", help=argparse.SUPPRESS)

    add = parser.add_argument_group("the machine").add_argument
    add("--device", help="auto, cpu, cuda or cuda:N (default: auto)")
    add("--num-threads", type=whole_number, help="torch's threads")
    add("--vec-env", choices=("dummy", "subproc"), help="where Gymnasium envs step")

    add = parser.add_argument_group("logging").add_argument
    add("--verbose", type=whole_number, help="0 prints only warnings and errors")
    add("-P", "--progress", action="store_true", help=argparse.SUPPRESS)
    add("--log-interval", type=whole_number, help="rollouts, or off-policy episodes, between two lines of the log")
    add("-tb", "--tensorboard-log", metavar="FOLDER", help="where TensorBoard's files go (default: the run)")
    add("--track", action="store_true", help="log to Weights & Biases")
    add("--wandb-project-name", help="default: sb3")
    add("--wandb-entity")
    add("--wandb-group")
    add("-tags", "--wandb-tags", nargs="+")
    run_command(parser, _run, argv)


if __name__ == "__main__":
    main()
