"""Train a bot, and save it in a new run folder."""

import argparse
import secrets
from collections.abc import Sequence
from pathlib import Path

from rlgym_sb3.command_line import run_command, whole_number
from rlgym_sb3.errors import UsageError

_SEED_LIMIT = 2**32  # SB3 hands the seed to np.random.seed


def train(
    algo: str = "ppo",
    env: str = "Soccar1v1-v0",
    *,
    n_timesteps: int | None = None,
    seed: int | None = None,
    log_folder: str | Path = "logs",
    conf_file: str | Path | None = None,
) -> Path:
    """Train as the command does, and return the run folder. The arguments are the command's flags."""
    # Imported here so that --help and a mistyped flag need not wait for torch.
    from rlgym_sb3.harness.algorithms import find_algorithm
    from rlgym_sb3.harness.console import TrainingConsole
    from rlgym_sb3.harness.env_sources import resolve_env
    from rlgym_sb3.harness.experiment import Experiment
    from rlgym_sb3.harness.hyperparams import read_entry, shipped_file

    # As in rl-zoo, -1 means "not given".
    if seed is None or seed == -1:
        seed = secrets.randbelow(_SEED_LIMIT)
    if not 0 <= seed < _SEED_LIMIT:
        raise UsageError(f"the seed must be from 0 to {_SEED_LIMIT - 1}, not {seed}")
    schema = find_algorithm(algo).settings_class
    named_env = resolve_env(env)
    file = shipped_file(algo) if conf_file is None else Path(conf_file).expanduser()
    entry, settings = read_entry(file, named_env.env_id, schema)
    if n_timesteps is not None and n_timesteps != -1:
        if n_timesteps < 1:
            raise UsageError(f"the number of steps must be 1 or more, not {n_timesteps}")
        settings = settings.model_copy(update={"n_timesteps": int(n_timesteps)})

    console = TrainingConsole(settings.n_timesteps)
    console.say(f"Hyperparameters: {entry} in {file}")
    return Experiment(algo, named_env, settings, seed).run(Path(log_folder).expanduser(), console).path


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("rlgym-sb3 train", description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("--algo", help="the algorithm (default: ppo)")
    parser.add_argument("--env", help="a task id, task.yml, module:name or file.py:name (default: Soccar1v1-v0)")
    parser.add_argument("-n", "--n-timesteps", type=whole_number, help="steps to train for (default: the YAML's)")
    parser.add_argument("--seed", type=whole_number, help="the random seed (default: a new one)")
    parser.add_argument("-f", "--log-folder", help="where runs go (default: logs)")
    parser.add_argument("-conf", "--conf-file", help="a YAML file to read instead of hyperparams/<algo>.yml")
    run_command(parser, train, argv)


if __name__ == "__main__":
    main()
