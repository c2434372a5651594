"""One match at the far end of a pipe. It loads no torch, so that its process is as light as any other contender's."""

from contextlib import suppress
from typing import Any

import numpy as np

from benchmarks.rivals.envs import build_env
from benchmarks.rivals.jobs import Job


def serve(pipe: Any, job: Job) -> None:
    """Answers None with a reset, and a list of actions with a step. A match that ends is reset at once."""
    env = build_env(job)
    with suppress(EOFError):
        while True:
            if (actions := pipe.recv()) is None:
                pipe.send(_stacked(env.reset()))
                continue
            chosen = dict(zip(env.agents, np.array(actions)[:, None], strict=True))
            observations, rewards, terminated, truncated = env.step(chosen)
            has_terminated = any(terminated.values())
            ending = None
            if has_terminated or any(truncated.values()):
                ending = (_stacked(observations), not has_terminated)
                observations = env.reset()
            pipe.send((_stacked(observations), list(rewards.values()), ending))


def _stacked(observations: dict[str, Any]) -> bytes:
    """Bytes pickle several times faster than an array does."""
    return np.array(list(observations.values()), np.float32).tobytes()
