"""Steps RLGym's 1v1 envs with nothing in between. It loads no torch, so that a bare process is as light as a worker."""

from collections.abc import Sequence

import numpy as np
from rlgym.api import RLGym

N_ACTIONS = 90


def step_randomly(envs: Sequence[RLGym], rng: np.random.Generator) -> int:
    """Step each env once, and return the steps that this makes."""
    for env, actions in zip(envs, rng.integers(N_ACTIONS, size=(len(envs), 2, 1)), strict=True):
        _, _, terminated, truncated = env.step({"blue-0": actions[0], "orange-0": actions[1]})
        if terminated["blue-0"] or truncated["blue-0"]:
            env.reset()
    return 2 * len(envs)
