"""Compares `tune --resume` with the shipped recipe of 1v1 Soccar, from one checkpoint and for equal CPU time.

The recipe's bot is judged at the tuned bot's steps too, which tells what the rounds found from what they cost.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measuring import run_for
from benchmarks.trainings import TRAIN, keep_to_cores, rating_of, score_of, trained_agent
from rlgym_sb3.evaluate import evaluate

TUNE = [sys.executable, "-m", "rlgym_sb3.tune", "--verbose", "0"]
DUELS = 1000


def seconds_of(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True)
    return time.perf_counter() - start


def compare(arguments: argparse.Namespace, folder: Path) -> None:
    flags = ["--env", "Soccar1v1-v1", "--seed", arguments.seed, "--eval-freq", "0", "--device", "cpu"]
    subprocess.run([*TRAIN, *flags, "-n", arguments.first_step, "-f", str(folder / "fixed")], check=True)
    shutil.copytree(folder / "fixed", folder / "tuned")
    fixed, tuned = (next(folder.glob(f"{name}/ppo/*")) for name in ("fixed", "tuned"))
    bots = {"The checkpoint": (0.0, trained_agent(fixed))}

    rounds = ["--interval", arguments.interval, "--branch-steps", arguments.branch_steps, "--seed", arguments.seed]
    budget = seconds_of([*TUNE, "--resume", str(tuned), "-n", arguments.last_step, "-f", str(folder), *rounds])
    bots["Tuned along the run"] = budget, (tuned_bot := trained_agent(tuned))

    seconds = seconds_of([*TRAIN, "--resume", str(fixed), "-n", arguments.last_step])
    bots["The recipe, for equal steps"] = seconds, trained_agent(fixed)
    run_for([*TRAIN, "--resume", str(fixed), "-n", "1e9"], budget - seconds)
    bots["The recipe, for equal time"] = budget, trained_agent(fixed)

    print("| bot | steps | seconds | against the tuned bot | rating |\n" + "| --- " * 5 + "|")
    for name, (seconds, bot) in bots.items():
        score = "" if bot is tuned_bot else score_of(evaluate(bot, tuned_bot, duels=DUELS))
        print(f"| {name} | {bot.steps:,} | {seconds:.0f} | {score} | {rating_of(bot)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", default="0")
    parser.add_argument("--first-step", default="1e7")
    parser.add_argument("--last-step", default="4e7")
    parser.add_argument("--interval", default="1e7")
    parser.add_argument("--branch-steps", default="2e6")
    parser.add_argument("--log-folder", type=Path, help="keeps the runs and the report")
    arguments = parser.parse_args()
    keep_to_cores(1)  # A command's seconds are then its CPU time.
    with tempfile.TemporaryDirectory() as temporary:
        compare(arguments, arguments.log_folder or Path(temporary))


if __name__ == "__main__":
    main()
