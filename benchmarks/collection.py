"""How fast each back end collects the 1v1 quick-start env, with random actions and no learner."""

import argparse
import os
import statistics
import subprocess
import sys
from contextlib import ExitStack
from functools import partial

import numpy as np

from benchmarks.measuring import Target, collection_speed, judge, median_ratio, take_turns
from examples.quickstart_env import build_env
from rlgym_sb3 import RLGymVecEnv


def bare_speed(processes: list["subprocess.Popen[str]"], seconds: float, evenness: list[float]) -> float:
    """Also notes the slowest process's speed as a share of the mean: the most that stepping together can reach."""
    for process in processes:
        print(seconds, file=process.stdin, flush=True)
    speeds = [float(process.stdout.readline()) for process in processes if process.stdout]
    evenness.append(min(speeds) / statistics.mean(speeds))
    return sum(speeds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--matches", type=int, default=128, help="for the workers and the bare processes together")
    parser.add_argument("--rounds", type=int, default=41)
    parser.add_argument("--seconds", type=float, default=1.0, help="of each contender in each round")
    arguments = parser.parse_args()

    evenness: list[float] = []
    rng = np.random.default_rng(0)
    with ExitStack() as stack:
        workers = stack.enter_context(RLGymVecEnv(build_env, arguments.matches, seed=0))
        native = stack.enter_context(RLGymVecEnv("Quickstart1v1-v0", 128, seed=0))
        workers.reset()
        native.reset()
        start_bare = partial(
            subprocess.Popen,
            [sys.executable, "-m", "benchmarks.bare_process", str(arguments.matches // workers.n_workers)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        )
        bare = [stack.enter_context(start_bare()) for _ in range(workers.n_workers)]
        contenders = {
            f"{len(bare)} bare processes": partial(bare_speed, bare, arguments.seconds, evenness),
            f"{workers.n_workers} workers": partial(collection_speed, workers, arguments.seconds, rng),
            f"Quickstart1v1-v0, {native.n_workers} threads": partial(collection_speed, native, arguments.seconds, rng),
        }
        bare_speeds, worker_speeds, native_speeds = take_turns(contenders, arguments.rounds).values()
    print(f"The slowest bare process ran at {statistics.mean(evenness):.3f} of their mean speed.")
    judge(
        Target("workers / bare processes", median_ratio(worker_speeds, bare_speeds), ">=", 0.85),
        Target("native / workers", median_ratio(native_speeds, worker_speeds), ">=", 6),
    )


if __name__ == "__main__":
    main()
