"""How fast the custom task in examples/ is collected at each of the three speeds, with random actions."""

import argparse
from contextlib import ExitStack
from functools import partial

import numpy as np

from benchmarks.measuring import collection_speed, median_ratio, take_turns
from examples import speed1_rlgym_env, speed2_drop_ins, speed3_task
from rlgym_sb3 import RLGymVecEnv
from rlgym_sb3.envs.backend_choice import MatchSource


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--matches", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=11)
    arguments = parser.parse_args()
    sources: dict[str, MatchSource] = {
        "an RLGym env": speed1_rlgym_env.build_env,
        "with the drop-ins": speed2_drop_ins.build_env,
        "a task with hooks": speed3_task.task,
    }
    contenders = {}
    with ExitStack() as stack:
        for name, source in sources.items():
            env = stack.enter_context(RLGymVecEnv(source, arguments.matches, seed=0))
            env.reset()
            contenders[name] = partial(collection_speed, env, 1.0, np.random.default_rng(0))
        speeds = take_turns(contenders, arguments.rounds)
    for name, own in speeds.items():
        print(f"{name:<44} {median_ratio(own, speeds['an RLGym env']):>9.1f}x")


if __name__ == "__main__":
    main()
