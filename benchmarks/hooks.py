"""What three NumPy reward hooks cost a task, with random actions and no learner."""

import argparse

import numpy as np

from benchmarks.measuring import Target, judge, median_ratio
from benchmarks.task_speeds import task_speeds
from examples.speed3_task import task


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--matches", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=201)
    arguments = parser.parse_args()
    tasks = {"without hooks": task.replace(rewards={"goal": 10}), "with three hooks": task}
    without, with_hooks = task_speeds(tasks, arguments.matches, arguments.rounds, np.random.default_rng(0))
    judge(Target("with three hooks / without", median_ratio(with_hooks, without), ">=", 0.8))


if __name__ == "__main__":
    main()
