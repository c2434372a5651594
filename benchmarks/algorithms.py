"""Trains each algorithm on a drill with its shipped settings, on two cores, and then has it play fresh episodes."""

import argparse
import queue
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from benchmarks.measuring import Target, judge, run_for
from rlgym_sb3.agents.storage.checkpoints import checkpoints_in
from rlgym_sb3.evaluate import evaluate
from rlgym_sb3.training.algorithms import ALGORITHMS

EPISODES = 1000
MUST_SUCCEED = ("ppo", "a2c", "dqn", "ddpg", "td3", "sac")


def train(algo: str, arguments: argparse.Namespace, log_folder: str, cores: list[int]) -> float:
    """Returns the seconds of the whole command, evaluations included. At the limit it is stopped as by Ctrl-C."""
    flags = ["--algo", algo, "--env", arguments.env, "--seed", str(arguments.seed), "--device", "cpu", "-f", log_folder]
    pin = f"import psutil; psutil.Process().cpu_affinity({cores}); " if sys.platform != "darwin" else ""
    start = time.perf_counter()
    command = [sys.executable, "-c", f"{pin}from rlgym_sb3.train import main; main()", *flags, "--verbose", "0"]
    run_for(command, arguments.seconds)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algos", nargs="+", default=list(ALGORITHMS), choices=list(ALGORITHMS))
    parser.add_argument("--env", default="TouchBall-v0")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=595)
    parser.add_argument("--jobs", type=int, default=1, help="trainings at once, each on its own two cores")
    parser.add_argument("--log-folder", help="keeps the runs")
    arguments = parser.parse_args()
    if 2 * arguments.jobs > (psutil.cpu_count() or 0):
        parser.error("each job needs two cores")
    free: queue.Queue[list[int]] = queue.Queue()
    for job in range(arguments.jobs):
        free.put([2 * job, 2 * job + 1])

    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(arguments.jobs) as pool:
        folder = arguments.log_folder or temporary

        def train_on_free_cores(algo: str) -> float:
            cores = free.get()
            try:
                return train(algo, arguments, folder, cores)
            finally:
                free.put(cores)

        seconds = dict(zip(arguments.algos, pool.map(train_on_free_cores, arguments.algos), strict=True))
        chance = evaluate("random", env=arguments.env, duels=EPISODES)
        print("| algorithm | steps | seconds | success (95%) |\n| --- | --- | --- | --- |")
        print(f"| random | | | {chance['success_rate']:.3f} |")
        targets = []
        for algo in arguments.algos:
            run = max(Path(folder, algo).glob(f"{arguments.env}_*"), key=lambda own: own.stat().st_mtime)
            result, steps = evaluate(run, duels=EPISODES), checkpoints_in(run)[-1][0]
            rate, (low, high) = result["success_rate"], result["success_interval"]
            print(f"| {algo} | {steps:,} | {seconds[algo]:.0f} | {rate:.3f} ({low:.3f} to {high:.3f}) |")
            if algo in MUST_SUCCEED:
                targets.append(Target(f"{algo}: success", rate, ">=", 0.8))
            else:
                targets.append(
                    Target(f"{algo}: least success, over random's most", low / chance["success_interval"][1], ">", 2)
                )
    judge(*targets)


if __name__ == "__main__":
    main()
