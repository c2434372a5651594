"""GigaLearn's example task against RLGym's quick-start task, with random actions and no learner."""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.measuring import Target, judge, median_ratio
from benchmarks.task_speeds import task_speeds
from rlgym_sb3 import load_task
from rlgym_sb3.tasks.rewards import Reward


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--matches", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=101)
    arguments = parser.parse_args()
    rng, example = np.random.default_rng(0), load_task(Path(__file__).parents[1] / "examples" / "gigalearn_bot.yml")
    quickstart_task = load_task("Quickstart1v1-v0")
    predicting_task = example.replace(observation=[*example.observation, "ball_prediction"])
    tasks = {
        "Quickstart1v1-v0": quickstart_task,
        "GigaLearn's example": example,
        "with a ball prediction": predicting_task,
        "with every built-in reward": example.replace(rewards=[name for name in Reward.members() if name != "hook"]),
        # Random actions seldom move a kickoff's ball, and a ball at rest is the cheapest to predict.
        "Quickstart1v1-v0, random starts": quickstart_task.replace(starts="random", ends=example.ends),
        "with a ball prediction, random starts": predicting_task.replace(starts="random"),
    }
    speeds = task_speeds(tasks, arguments.matches, arguments.rounds, rng)
    quickstart, plain, predicting, everything, moving, moving_predicting = speeds
    print(f"With every built-in reward / Quickstart1v1-v0: {median_ratio(everything, quickstart):.3f}")
    judge(
        Target("GigaLearn's example / Quickstart1v1-v0", median_ratio(plain, quickstart), ">=", 0.8),
        Target("with a ball prediction / Quickstart1v1-v0", median_ratio(predicting, quickstart), ">=", 0.6),
        Target("the same, both from random starts", median_ratio(moving_predicting, moving), ">=", 0.6),
    )


if __name__ == "__main__":
    main()
