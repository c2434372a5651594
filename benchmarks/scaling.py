"""Whether a step costs more among 1,280 matches than among 128, on each back end."""

import argparse
from functools import partial

import numpy as np

from benchmarks.measuring import Target, collection_speed, judge, median_ratio, play_randomly, take_turns
from examples.quickstart_env import build_env
from rlgym_sb3 import RLGymVecEnv
from rlgym_sb3.envs.backend_choice import MatchSource


def cost_ratio(name: str, source: MatchSource, rounds: int, steps_a_row: int) -> Target:
    rng = np.random.default_rng(0)
    with RLGymVecEnv(source, 128, seed=0) as few, RLGymVecEnv(source, 1280, seed=0) as many:
        for env in (few, many):
            env.reset()
            play_randomly(env, steps_a_row * env.num_envs, rng)  # cars at a kickoff are cheaper than cars at play
        contenders = {
            f"{name}, {env.n_matches} matches": partial(collection_speed, env, 2.0, rng) for env in (few, many)
        }
        ratio = median_ratio(*take_turns(contenders, rounds).values())
    return Target(f"{name}: cost of a step at 1,280 matches / at 128", ratio, "<=", 1.3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=11)
    rounds = parser.parse_args().rounds
    judge(cost_ratio("native", "Quickstart1v1-v0", rounds, 200), cost_ratio("workers", build_env, rounds, 30))


if __name__ == "__main__":
    main()
