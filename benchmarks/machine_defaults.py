"""Whether Soccar1v1-v0 learns as much from each step with the matches and groups of 16 cores and a GPU."""

import argparse
import math
import statistics
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.measuring import Target, judge
from rlgym_sb3.evaluate import evaluate
from rlgym_sb3.train import train

SMALL, LARGE = "256 matches in one group", "as on 16 cores and a GPU"
MACHINES: dict[str, dict[str, Any]] = {SMALL: {"n_envs": 256, "n_groups": 1}, LARGE: {"n_envs": 512, "n_groups": 2}}
OPPONENTS, DUELS = ("idle", "striker", "sweeper"), 400


def score_of(run: Path) -> float:
    return statistics.fmean(evaluate(run, opponent, duels=DUELS, physics="rust")["score"] for opponent in OPPONENTS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=4_000_000)
    options = parser.parse_args()
    scores: dict[str, list[float]] = {name: [] for name in MACHINES}
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(3):
            for name, settings in MACHINES.items():
                flags: dict[str, Any] = {"log_folder": Path(folder), "eval_freq": 0, "verbose": 0}
                run = train("ppo", "Soccar1v1-v0", n_timesteps=options.steps, seed=seed, hyperparams=settings, **flags)
                scores[name].append(score_of(run))
                print(f"{name:<28} seed {seed}: {scores[name][-1]:.3f}", flush=True)
    error = math.sqrt(sum(map(statistics.variance, scores.values())) / 3)
    gain = statistics.fmean(scores[LARGE]) - statistics.fmean(scores[SMALL])
    judge(Target("the large machine's score less the other, in standard errors", gain / error, ">", -2))


if __name__ == "__main__":
    main()
