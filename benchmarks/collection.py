"""How fast each back end collects the 1v1 quick-start env, with random actions and no learner."""

import argparse
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial

import numpy as np

from benchmarks.measuring import Target, collection_speed, judge, median_ratio, take_turns
from examples.quickstart_env import build_env
from rlgym_sb3 import RLGymVecEnv


def bare_speed(processes: list["subprocess.Popen[str]"], seconds: float) -> float:
    return sum(steps / elapsed for steps, elapsed in play_bare(processes, seconds))


def lockstep_speed(processes: list["subprocess.Popen[str]"], seconds: float) -> float:
    """The same processes, made to wait for each other after each step, as those of any VecEnv must."""
    steps, start = 0.0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        steps += sum(own for own, _ in play_bare(processes, 0))
    return steps / elapsed


def play_bare(processes: list["subprocess.Popen[str]"], seconds: float) -> list[list[float]]:
    for process in processes:
        print(seconds, file=process.stdin, flush=True)
    return [list(map(float, process.stdout.readline().split())) for process in processes if process.stdout]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--matches", type=int, default=128, help="for the workers and the bare processes together")
    parser.add_argument("--rounds", type=int, default=81)
    parser.add_argument("--seconds", type=float, default=0.5, help="of each contender in each round")
    arguments = parser.parse_args()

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
            f"{len(bare)} bare processes": partial(bare_speed, bare, arguments.seconds),
            f"{len(bare)} bare processes in lockstep": partial(lockstep_speed, bare, arguments.seconds),
            f"{workers.n_workers} workers": partial(collection_speed, workers, arguments.seconds, rng),
            f"Quickstart1v1-v0, {native.n_workers} threads": partial(collection_speed, native, arguments.seconds, rng),
        }
        bare_speeds, lockstep_speeds, worker_speeds, native_speeds = take_turns(contenders, arguments.rounds).values()
    print(f"{'bare processes in lockstep / bare processes':<62} {median_ratio(lockstep_speeds, bare_speeds):>8.3f}")
    print(f"{'workers / bare processes in lockstep':<62} {median_ratio(worker_speeds, lockstep_speeds):>8.3f}")
    judge(
        Target("workers / bare processes", median_ratio(worker_speeds, bare_speeds), ">=", 0.85),
        Target("native / workers", median_ratio(native_speeds, worker_speeds), ">=", 10),
    )


if __name__ == "__main__":
    main()
