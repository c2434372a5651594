"""What a hundred tiny trials leave behind in a tuner and its job, and what a trial costs beside its training."""

import argparse
import csv
import statistics
import sys
import tempfile
import time
from itertools import pairwise
from typing import Any, NamedTuple
from unittest.mock import patch

import psutil

from benchmarks.measuring import Target, judge
from rlgym_sb3.tools.tuning.driver import Driver
from rlgym_sb3.tune import tune

TINY = {"n_envs": 8, "rollout_steps": 128, "batch_size": 64, "n_epochs": 1, "eval_episodes": 4}
FIRST_SETTLED = 10


class Usage(NamedTuple):
    descriptors: int
    threads: int
    children: int
    megabytes: float
    time: float


def usage() -> Usage:
    """Of this process and all its descendants."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    if sys.platform == "win32":
        descriptors = sum(own.num_handles() for own in processes)
    else:
        descriptors = sum(own.num_fds() for own in processes)
    threads, memory = sum(own.num_threads() for own in processes), sum(own.memory_info().rss for own in processes)
    return Usage(descriptors, threads, len(processes) - 1, memory / 1e6, time.perf_counter())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default="TouchBall-v0")
    parser.add_argument("--trials", type=int, default=100)
    arguments = parser.parse_args()
    if arguments.trials <= FIRST_SETTLED:
        parser.error(f"it compares with trial {FIRST_SETTLED}, so it needs more")
    after: list[Usage] = []
    conclude = Driver._conclude

    def conclude_and_measure(*own: Any) -> None:
        conclude(*own)
        after.append(usage())

    with tempfile.TemporaryDirectory() as folder, patch.object(Driver, "_conclude", conclude_and_measure):
        report = tune(
            env=arguments.env,
            hyperparams=TINY,
            n_timesteps=256,
            n_trials=arguments.trials,
            n_evaluations=2,
            pruner="none",
            n_seeds=0,
            seed=0,
            log_folder=folder,
            verbose=0,
        )
        with (report / "history.csv").open(encoding="utf-8") as file:
            training = [float(row["seconds"]) for row in csv.DictReader(file)]
    tenth, later = after[FIRST_SETTLED - 1], after[FIRST_SETTLED:]
    for number in (FIRST_SETTLED, len(after)):
        own = after[number - 1]
        print(
            f"after trial {number:>3}: {own.descriptors} descriptors, {own.threads} threads, {own.children} children, "
            f"{own.megabytes:,.0f} MB"
        )
    # All but the training: sampling, storage, building, saving and both evaluations.
    overheads = [now.time - last.time - own for (last, now), own in zip(pairwise(after), training[1:], strict=True)]
    counts = ("descriptors", "threads", "children")
    judge(
        *(Target(f"{name} gained", getattr(later[-1], name) - getattr(tenth, name), "<=", 0) for name in counts),
        Target(
            "the most memory, against the tenth trial's",
            max(own.megabytes for own in later) / tenth.megabytes,
            "<=",
            1.1,
        ),
        Target("a trial's mean overhead, in seconds", statistics.fmean(overheads), "<", 1),
    )


if __name__ == "__main__":
    main()
