"""How long `plot` takes for a run of a billion steps, whose log is a real one's lines over and over."""

import argparse
import csv
import subprocess
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

from benchmarks.measuring import Target, judge
from rlgym_sb3.train import train
from rlgym_sb3.training.logs.log_files import STEPS_KEY

TOTAL = 10**9


def lengthen(log: Path, rollout: int) -> None:
    with log.open(encoding="utf-8", newline="") as stream:
        lines = list(csv.DictReader(stream))
    with log.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, list(lines[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(line | {STEPS_KEY: steps} for steps, line in zip(range(rollout, TOTAL, rollout), cycle(lines)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rollout", type=int, default=8192, help="the steps to a line of the log")
    rollout = parser.parse_args().rollout
    with tempfile.TemporaryDirectory() as folder:
        settings = {"n_envs": 4, "rollout_steps": 512, "eval_freq": 4096, "eval_episodes": 1}
        run = train(n_timesteps=8192, log_folder=folder, seed=0, verbose=0, hyperparams=settings)
        lengthen(log := run / "progress.csv", rollout)
        print(f"{TOTAL // rollout:,} lines, {log.stat().st_size / 1e6:,.0f} MB")
        began = time.perf_counter()
        subprocess.run([sys.executable, "-m", "rlgym_sb3.plot", run, "-o", run / "plot.png"], check=True)
        took = time.perf_counter() - began
    judge(Target("seconds to plot a billion steps", took, "<", 10))


if __name__ == "__main__":
    main()
