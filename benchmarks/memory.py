"""The resident memory of workers and matches, and whether it grows. Sizes are in MB of a million bytes."""

import argparse

import numpy as np
import psutil

from benchmarks.measuring import Target, judge, play_randomly
from examples.quickstart_env import build_env
from rlgym_sb3 import RLGymVecEnv

# Long enough that every match has ended an episode, and so has touched all the memory that it needs.
WARM_UP_STEPS_A_ROW = 500


def own_memory() -> float:
    return psutil.Process().memory_info().rss / 1e6


def workers_memory() -> float:
    return sum(child.memory_info().rss for child in psutil.Process().children(recursive=True)) / 1e6


def warm_up(env: RLGymVecEnv, rng: np.random.Generator) -> None:
    env.reset()
    play_randomly(env, WARM_UP_STEPS_A_ROW * env.num_envs, rng)


def growth(env: RLGymVecEnv, steps: int, rng: np.random.Generator) -> float:
    """What the parent and the workers together gain over `steps`."""
    warm_up(env, rng)
    before = own_memory() + workers_memory()
    play_randomly(env, steps, rng)
    return own_memory() + workers_memory() - before


def worker_memory(n_matches: int, rng: np.random.Generator) -> float:
    with RLGymVecEnv(build_env, n_matches, n_workers=1, seed=0) as env:
        warm_up(env, rng)
        return workers_memory()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1_000_000, help="over which memory must stay flat")
    steps = parser.parse_args().steps
    rng = np.random.default_rng(0)

    # Native matches come first, while the allocator has no freed memory to hide them in.
    with RLGymVecEnv("Quickstart1v1-v0", 128, seed=0) as small:
        native_growth = growth(small, steps, rng)
        before = own_memory()
        with RLGymVecEnv("Quickstart1v1-v0", 1280, seed=0) as large:
            warm_up(large, rng)
            native_match = (own_memory() - before) / large.n_matches

    with_one, with_many = worker_memory(1, rng), worker_memory(65, rng)
    python_match = (with_many - with_one) / 64
    with RLGymVecEnv(build_env, 32, seed=0) as env:
        python_growth = growth(env, steps, rng)

    judge(
        Target("a worker, without its matches (MB)", with_one - python_match, "<", 80),
        Target("a Python match (MB)", python_match, "<", 2),
        Target("a native match (MB)", native_match, "<", 0.5),
        # Two bytes a step: less than a leak of the smallest object on every match's step.
        Target(f"growth over {steps:,} steps, 32 Python matches (MB)", python_growth, "<", 2),
        Target(f"growth over {steps:,} steps, 128 native matches (MB)", native_growth, "<", 2),
    )


if __name__ == "__main__":
    main()
