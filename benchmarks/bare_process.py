"""The ceiling for a worker: a process that steps quick-start envs and tells nobody.

For each number of seconds on standard input, it plays that long and prints its steps a second.
"""

import sys
import time

import numpy as np

from examples.quickstart_env import build_env


def main(n_matches: int) -> None:
    envs = [build_env() for _ in range(n_matches)]
    for env in envs:
        env.reset()
    rng = np.random.default_rng()
    for line in sys.stdin:
        steps, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < float(line):
            for env, actions in zip(envs, rng.integers(90, size=(n_matches, 2, 1)), strict=True):
                _, _, terminated, truncated = env.step({"blue-0": actions[0], "orange-0": actions[1]})
                if terminated["blue-0"] or truncated["blue-0"]:
                    env.reset()
            steps += 2 * n_matches
        print(steps / elapsed, flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]))
