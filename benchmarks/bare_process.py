"""The ceiling for a worker: a process that steps a job's envs and tells nobody.

For each number of seconds on standard input, it plays at least that long, and prints its steps and their seconds.
"""

import sys
import time

import numpy as np

from benchmarks.plain_loop import step_randomly
from benchmarks.rivals.envs import build_env
from benchmarks.rivals.jobs import JOBS


def main(n_matches: int, job: str = "1v1") -> None:
    envs = [build_env(JOBS[job]) for _ in range(n_matches)]
    for env in envs:
        env.reset()
    rng = np.random.default_rng()
    for line in sys.stdin:
        start = time.perf_counter()
        steps = step_randomly(envs, rng)
        while (elapsed := time.perf_counter() - start) < float(line):
            steps += step_randomly(envs, rng)
        print(steps, elapsed, flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]), *sys.argv[2:])
