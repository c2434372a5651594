"""Two torchrun ranks with a core each, against one process with two threads: a task's shipped settings."""

import argparse
import csv
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measuring import median_ratio, take_turns
from rlgym_sb3.training.logs.log_files import OVERALL_KEY

# Those of the last stage, in which a long run spends its time.
SETTINGS = ["stages:[]", "rollout_steps:65536", "batch_size:4096", "n_epochs:1"]
TASK, MATCHES, ROLLOUTS = "Soccar1v1-v0", 256, 6


def speed_of(n_ranks: int) -> float:
    """The median over a short run's rollouts, which leaves out its start."""
    launcher = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node", str(n_ranks)] if n_ranks > 1 else []
    cores = 2 // n_ranks
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-n", str(ROLLOUTS * 65_536), "-f", folder, "--seed", "0", "--eval-freq", "0", "--device", "cpu"]
        sizes = [f"n_envs:{MATCHES // n_ranks}", f"n_workers:{cores}", f"num_threads:{cores}"]
        command = [
            sys.executable,
            *launcher,
            "-m",
            "rlgym_sb3.train",
            "--env",
            TASK,
            *flags,
            "-params",
            *SETTINGS,
            *sizes,
        ]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        with next(Path(folder).glob("*/*/progress.csv")).open() as file:
            return statistics.median(float(line[OVERALL_KEY]) for line in csv.DictReader(file) if line[OVERALL_KEY])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    contenders = {"one process, 2 threads": partial(speed_of, 1), "2 ranks, a thread each": partial(speed_of, 2)}
    threads, ranks = take_turns(contenders, parser.parse_args().rounds).values()
    print(f"{'2 ranks / 2 threads':<62} {median_ratio(ranks, threads):>8.3f}")


if __name__ == "__main__":
    main()
