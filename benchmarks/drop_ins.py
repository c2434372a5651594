"""The 1v1 quick-start env on one core, stepped by a plain loop: stock, and with the drop-ins."""

import argparse
import time
from functools import partial

import numpy as np
from rlgym.api import RLGym

from benchmarks.measuring import Target, judge, median_ratio, take_turns
from benchmarks.plain_loop import step_randomly
from examples.quickstart_env import build_env
from rlgym_sb3 import drop_ins


def with_drop_ins(engine: bool, observations: bool) -> RLGym:
    env = build_env()
    if engine:
        env.transition_engine = drop_ins.RocketSimEngine()
    if observations:
        env.obs_builder = drop_ins.DefaultObs(zero_padding=1)
    env.reset()
    return env


def speed(env: RLGym, rng: np.random.Generator) -> float:
    steps, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < 0.5:
        steps += step_randomly([env] * 50, rng)
    return steps / elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=21)
    envs = {
        "stock": with_drop_ins(engine=False, observations=False),
        "with our RocketSimEngine": with_drop_ins(engine=True, observations=False),
        "with our DefaultObs": with_drop_ins(engine=False, observations=True),
        "with both": with_drop_ins(engine=True, observations=True),
    }
    contenders = {name: partial(speed, env, np.random.default_rng(0)) for name, env in envs.items()}
    speeds = take_turns(contenders, parser.parse_args().rounds)
    judge(Target("with both drop-ins / stock", median_ratio(speeds["with both"], speeds["stock"]), ">=", 2))


if __name__ == "__main__":
    main()
