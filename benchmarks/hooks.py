"""What three NumPy reward hooks cost a task, with random actions and no learner."""

import argparse
from functools import partial

import numpy as np

from benchmarks.measuring import Target, collection_speed, judge, median_ratio, take_turns
from examples.speed3_task import task
from rlgym_sb3 import RLGymVecEnv


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--matches", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=201)
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    with (
        RLGymVecEnv(task.replace(rewards={"goal": 10}), arguments.matches, seed=0) as plain,
        RLGymVecEnv(task, arguments.matches, seed=0) as hooked,
    ):
        plain.reset()
        hooked.reset()
        contenders = {
            "without hooks": partial(collection_speed, plain, 0.1, rng),
            "with three hooks": partial(collection_speed, hooked, 0.1, rng),
        }
        without, with_hooks = take_turns(contenders, arguments.rounds).values()
    judge(Target("with three hooks / without", median_ratio(with_hooks, without), ">=", 0.8))


if __name__ == "__main__":
    main()
