"""Collects from several tasks in turns, with random actions and no learner."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial

import numpy as np

from benchmarks.measuring import collection_speed, take_turns
from rlgym_sb3 import RLGymVecEnv, Task

_SECONDS_A_TURN = 0.1


def task_speeds(tasks: Mapping[str, Task], matches: int, rounds: int, rng: np.random.Generator) -> list[list[float]]:
    """Each task's steps a second in each round, in the order of `tasks`."""
    with ExitStack() as stack:
        envs = {name: stack.enter_context(RLGymVecEnv(task, matches, seed=0)) for name, task in tasks.items()}
        for env in envs.values():
            env.reset()
        contenders = {name: partial(collection_speed, env, _SECONDS_A_TURN, rng) for name, env in envs.items()}
        return list(take_turns(contenders, rounds).values())
