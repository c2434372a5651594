"""Physics ticks in a second of one core's time: the bare physics, and what a task's step adds to it.

The bare rows do the job of RocketSim-Cuda's benchmark: 1v1 from kickoffs with new random controls every 8 ticks,
timed from the 10th second of play to the 20th. The tasks get random actions, and are timed over the same seconds.
"""

import argparse
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import cycle

import numpy as np

from benchmarks.measuring import median_ratio, play_randomly
from rlgym_sb3 import RLGymVecEnv, Task, _core
from rlgym_sb3.game.meshes import load_meshes

TICK_SKIP = 8
WARM_UP_STEPS = 150
TURNS, STEPS_A_TURN = 15, 10
CONTROL_SETS = 32
SHARES_PRESSED = (1 / 6, 1 / 3, 1 / 8)  # jump, boost and handbrake

BARE = "bare physics"
SITUATIONS = [
    (BARE, 100),
    (BARE, 16),
    (BARE, 1000),
    ("Quickstart1v1-v0", 100),
    ("Quickstart1v1-v0", 512),
    ("Soccar1v1-v0", 100),
    ("Soccar3v3-v0", 100),
]


def bare_physics(n_arenas: int, rng: np.random.Generator) -> Callable[[], object]:
    arenas = _core.Arenas(n_arenas, Task().mutators.model_dump_json(), 1)
    ticks, delays = np.full(n_arenas, TICK_SKIP, np.uint32), np.ones((n_arenas, 2), np.uint32)
    for number, seed in enumerate(rng.integers(2**63, size=n_arenas).tolist()):
        arenas.place(number, _core.draw_start('{"type": "kickoff"}', 1, 1, 1.0, seed), seed)
    controls = rng.uniform(-1, 1, (CONTROL_SETS, n_arenas, 2, 8)).astype(np.float32)
    controls[..., 5:] = rng.random((CONTROL_SETS, n_arenas, 2, 3)) < SHARES_PRESSED
    upcoming = cycle(controls)
    return lambda: arenas.advance(ticks, next(upcoming), delays)


def warmed_up(name: str, n_matches: int, seed: int, stack: ExitStack) -> Callable[[], object]:
    """A function that plays one step in every match."""
    rng = np.random.default_rng(seed)
    if name == BARE:
        step = bare_physics(n_matches, rng)
    else:
        env = stack.enter_context(RLGymVecEnv(name, n_matches, n_workers=1, seed=seed))
        env.reset()
        step = partial(play_randomly, env, env.num_envs, rng)
    for _ in range(WARM_UP_STEPS):
        step()
    return step


def tick_rate(step: Callable[[], object], n_matches: int) -> float:
    start = time.process_time()
    for _ in range(STEPS_A_TURN):
        step()
    return STEPS_A_TURN * TICK_SKIP * n_matches / (time.process_time() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help=f"each gives every situation {TURNS} turns")
    arguments = parser.parse_args()

    load_meshes()
    rates: dict[tuple[str, int], list[float]] = defaultdict(list)
    for seed in range(arguments.seeds):
        with ExitStack() as stack:
            steps = {situation: warmed_up(*situation, seed, stack) for situation in SITUATIONS}
            for _ in range(TURNS):
                for (name, n_matches), step in steps.items():
                    rates[name, n_matches].append(tick_rate(step, n_matches))
    for (name, n_matches), own in rates.items():
        print(
            f"{f'{name}, {n_matches:,} matches':<34} {statistics.median(own):>9,.0f} ticks/s"
            f"  ({min(own):,.0f} to {max(own):,.0f})  {median_ratio(own, rates[SITUATIONS[0]]):.2f} of the first"
        )


if __name__ == "__main__":
    main()
