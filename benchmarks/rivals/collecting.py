"""Native collection against workers on a job's env, with random actions and no learner, as `collection` has it."""

from contextlib import closing
from functools import partial

import numpy as np

from benchmarks.measuring import collection_speed, take_turns
from benchmarks.rivals.jobs import Job, Settings
from benchmarks.rivals.with_sb3 import open_env

_MATCHES_A_CORE = 64


def measure_collection(job: Job, cores: int, rounds: int, seconds: float) -> dict[str, list[float]]:
    settings, rng = Settings(_MATCHES_A_CORE * cores, workers=cores, threads=1), np.random.default_rng(0)
    with closing(open_env("python", job, settings)) as workers, closing(open_env("task", job, settings)) as native:
        envs = {"workers": workers, "native": native}
        for env in envs.values():
            env.reset()
        return take_turns({name: partial(collection_speed, env, seconds, rng) for name, env in envs.items()}, rounds)
