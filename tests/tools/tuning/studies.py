"""Small studies, and what they leave."""

import csv
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import optuna
import psutil
import yaml

from rlgym_sb3.tools.tuning.storage import Address, open_storage
from rlgym_sb3.tune import tune
from tests.tools.tuning.envs import DIAL

NAME = "ppo-Dial-v0"
SMALL = {
    "n_timesteps": 32,
    "n_envs": 1,
    "n_steps": 16,
    "batch_size": 16,
    "n_epochs": 1,
    "policy_kwargs": {"net_arch": [4]},
    "eval_episodes": 2,
    "device": "cpu",
}
PAY = {"env_kwargs.pay": {"low": 0.0, "high": 1.0}}


def write(folder, space=PAY, **settings):
    """The arguments that name the two files and the logs."""
    desk = {"pay": 0.5, "desk": str(folder)}
    (folder / "conf.yml").write_text(yaml.dump({"default": {**SMALL, "env_kwargs": desk, **settings}}))
    (folder / "space.yml").write_text(yaml.dump(space))
    return {"conf_file": folder / "conf.yml", "search_space": folder / "space.yml", "log_folder": folder / "logs"}


def study(folder, space=PAY, settings=None, **arguments):
    usual = {"env": DIAL, "seed": 0, "n_seeds": 0, "n_evaluations": 2, "no_optim_plots": True}
    return tune(**usual | write(folder, space, **settings or {}) | arguments)


def flags(folder, space=PAY, env=DIAL, **settings):
    files = [f"--{key.replace('_', '-')}={path}" for key, path in write(folder, space, **settings).items()]
    return ["--env", env, "--n-evaluations", "2", "--no-optim-plots", *files]


@contextmanager
def opened(folder, name=NAME, storage=None):
    with open_storage(Address.read(storage, folder / "logs")) as store:
        yield optuna.load_study(study_name=name, storage=store.trials)


def trials(folder, name=NAME, storage=None):
    with opened(folder, name, storage) as found:
        return found.trials


def states(folder, **where):
    return [trial.state.name for trial in trials(folder, **where)]


def table(report, name):
    with (report / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@contextmanager
def tuner(*arguments):
    """The command in a process of its own."""
    command = [sys.executable, "-m", "rlgym_sb3.tune", *map(str, arguments)]
    root = Path(__file__).parents[3]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(condition, *processes):
    """pytest's timeout ends a wait that is in vain."""
    while not (found := condition()):
        for process in processes:
            assert process.poll() is None, process.stdout.read()
        time.sleep(0.05)
    return found


def held_jobs(folder):
    return [int(file.stem) for file in folder.glob("*.pid")]


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
