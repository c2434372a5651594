"""How the reference job scales with threads: a native task and rlgym_sb3.PPO, with as many threads for each."""

import argparse

from benchmarks.measuring import median_ratio
from benchmarks.rivals.contenders import default_settings
from benchmarks.rivals.jobs import Job
from benchmarks.rivals.options import positive
from benchmarks.rivals.race import Race
from rlgym_sb3 import _core


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    counts = [count for count in (1, 2, 4, 8, 16) if count <= _core.usable_cores()]
    parser.add_argument("--threads", type=positive, nargs="+", default=counts, help="by default up to the cores, or 16")
    parser.add_argument("--contender", default="task", choices=["python", "drop-ins", "task", "task-bfloat16"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=positive, default=7)
    parser.add_argument("--seconds", type=float, default=2.5, help="the least that a turn lasts, in whole rollouts")
    options = parser.parse_args()

    job, name = Job(device=options.device), options.contender
    entries = {f"threads={count}": (name, default_settings(name, job, count)) for count in options.threads}
    results = Race(job, options.rounds, options.seconds).run(entries)
    speeds, first = {key: result["speeds"] for key, result in results.items()}, next(iter(results))
    for key, own in speeds.items():
        print(f"{f'{key} / {first}':<44} {median_ratio(own, speeds[first]):>9.2f}")


if __name__ == "__main__":
    main()
