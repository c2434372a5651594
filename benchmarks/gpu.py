"""All that a GPU is needed for, in under ten minutes: its tests, a network of 6M weights, and the README's command.

Each part runs even if an earlier one has failed, so that one go shows all there is to mend.
"""

import argparse
import csv
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

from benchmarks.measuring import Target, judge, run_for
from benchmarks.rivals.entrant import ContenderError
from benchmarks.rivals.jobs import Job, Settings
from benchmarks.rivals.race import Race
from rlgym_sb3 import _core
from rlgym_sb3.algorithms.ppo.precision import has_bfloat16
from rlgym_sb3.training.logs.log_files import OVERALL_KEY, TIME_KEYS

STEPS_A_SECOND = 600_000
MATCHES_A_THREAD = 256
SECONDS_FOR_TESTS, SECONDS_OF_TRAINING = 240, 45


def failed_tests(cores: int) -> int:
    command = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", "-n", str(min(cores, 4)), "--timeout", "100"]
    try:
        return subprocess.run(command, timeout=SECONDS_FOR_TESTS).returncode
    except subprocess.TimeoutExpired:
        return 1


def best_speed(job: Job, cores: int) -> float:
    """From 1 to 16 threads with the defaults, and then the alternatives to them with the most threads."""
    counts = [count for count in (1, 2, 4, 8, 16) if count <= cores]
    entries = {f"threads={count}": ("task", Settings(MATCHES_A_THREAD * count, count, count)) for count in counts}
    most = entries[f"threads={counts[-1]}"][1]
    entries |= {f"groups={groups}": ("task", most._replace(groups=groups)) for groups in (1, 4)}
    if has_bfloat16(torch.device(job.device)):
        entries["bfloat16"] = ("task-bfloat16", most)
    try:
        results = Race(job, rounds=3, seconds=1.5).run(entries)
    except ContenderError as error:
        print(error, file=sys.stderr)
        return 0.0
    return float(max(statistics.median(result["speeds"]) for result in results.values()))


def readmes_speed(device: str) -> float:
    """It also prints the parts of a step's time."""
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--algo", "ppo", "--device", device, "-f", folder]
        try:
            run_for([sys.executable, "-m", "rlgym_sb3.train", *flags], SECONDS_OF_TRAINING)
        except SystemExit as failure:
            print(failure, file=sys.stderr)
            return 0.0
        with next(Path(folder).glob("*/*/progress.csv")).open() as file:
            lines = [line for line in csv.DictReader(file) if line.get(OVERALL_KEY)]
    keys, later = (OVERALL_KEY, *TIME_KEYS.values()), lines[len(lines) // 2 :]
    medians = {key: statistics.median([float(line[key]) for line in later] or [0]) for key in keys}
    for key, median in medians.items():
        print(f"{key:<44} {median:>12,.2f}")
    return medians[OVERALL_KEY]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu tries this command out, on a small job")
    device, cores = parser.parse_args().device, _core.usable_cores()
    if device != "cpu" and not torch.cuda.is_available():
        parser.error("torch finds no GPU here")
    job = Job(width=1000, depth=4, rollout=131_072, batch=16_384, device=device)
    status = failed_tests(cores)
    speed = best_speed(Job(rollout=8192, batch=4096) if device == "cpu" else job, cores)
    judge(
        Target("the exit status of the GPU's tests", status, "<=", 0),
        Target("steps a second of the README's command", readmes_speed(device), ">", 0),
        Target("steps a second, with the best settings", speed, ">=", STEPS_A_SECOND),
    )


if __name__ == "__main__":
    main()
