"""Splits a training's time into physics, acting, updating and waiting, and says which of them limits its speed."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.envs.rlgym_vec_env import RLGymVecEnv
from rlgym_sb3.training.logs.log_files import TIME_KEYS

# A GPU's first updates load its libraries and check its graphs.
_SPLITS_TO_WARM_A_GPU = 2


class TimeSplit:
    """The four parts add up to the whole, so physics that runs during acting counts only as acting.

    :param say: Is told once, at the start, what limits the speed.
    """

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._seconds_updating = 0.0
        self._n_splits = 0

    def begin(self, model: Any) -> None:
        self._model, self._env = model, model.env.unwrapped
        self._before = self._totals()

    @contextmanager
    def updating(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self._seconds_updating += time.perf_counter() - began

    def take(self, steps: int, seconds: float | None, seconds_collecting: float) -> dict[str, float]:
        """The microseconds for each of the steps since the last call, by their keys in the log.

        :param seconds: The time that those steps took, if it has an update in it.
        """
        totals = self._totals()
        (physics, acting, updating), self._before = (totals - self._before).tolist(), totals
        if seconds is None or not isinstance(self._env, RLGymVecEnv):
            return {}
        if not hasattr(self._model, "seconds_acting"):  # SB3's own loops do not tell it from their other work.
            acting = max(0, seconds_collecting - physics)
        parts = dict(
            zip(TIME_KEYS, (physics, acting, updating, max(0, seconds - physics - acting - updating)), strict=True)
        )
        if self._n_splits == (0 if self._model.device.type == "cpu" else _SPLITS_TO_WARM_A_GPU):
            limit = max(("physics", "acting", "updating"), key=parts.__getitem__)
            self._say(
                f"Speed is limited by {limit}, at {parts[limit] / seconds:.0%} of the time. {self._advice(limit)}"
            )
        self._n_splits += 1
        return {TIME_KEYS[name]: 1e6 * part / steps for name, part in parts.items()}

    def _totals(self) -> Array:
        physics = self._env._stepper.seconds if isinstance(self._env, RLGymVecEnv) else 0.0
        return np.array([physics, getattr(self._model, "seconds_acting", 0.0), self._seconds_updating])

    def _advice(self, limit: str) -> str:
        if limit == "physics":
            is_task = self._env._origin.task is not None
            return "More cores would help." if is_task else "More cores would help, and so would rlgym-sb3 convert."
        if self._model.device.type == "cpu":
            return "A GPU would help, or a smaller network."
        if limit == "acting":
            return "More matches (n_envs) would help, or a smaller network."
        return "A larger batch_size would help, or a smaller network."
