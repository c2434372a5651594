"""Logs the means of a user's own metrics."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

from rlgym_sb3.backends.native.backend import NativeBackend
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.log_keys import record_mean
from rlgym_sb3.envs.reward_terms_callback import RewardTermsCallback
from rlgym_sb3.envs.rlgym_vec_env import RLGymVecEnv
from rlgym_sb3.game.batch_state import BatchState
from rlgym_sb3.game.hooks import Hook, HookError
from rlgym_sb3.tasks.task import Task
from rlgym_sb3.training import env_building
from rlgym_sb3.training.env_names import EnvSource

_NOT_METRICS = {"TimeLimit.truncated", "goal_difference"}


def metrics_callbacks(env: VecEnv, source: EnvSource, name: str | None) -> list[BaseCallback]:
    """The callbacks that log an env's reward terms, and the metrics of the function that `name` names, if any."""
    if not isinstance(env, RLGymVecEnv):
        return []
    if name is None:
        return [RewardTermsCallback()]
    metrics = TaskMetrics(env, env_building.named("metrics", name)) if isinstance(source, Task) else InfoMetrics()
    return [RewardTermsCallback(), metrics]


class _Metrics(BaseCallback):
    """Logs the mean of all the values that each name had during a rollout."""

    def __init__(self) -> None:
        super().__init__()
        self._sums: defaultdict[str, float] = defaultdict(float)
        self._counts: Counter[str] = Counter()

    def _on_rollout_start(self) -> None:
        self._sums.clear()
        self._counts.clear()

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        for name, count in self._counts.items():
            if count:
                record_mean(self.logger, "metrics", name, self._sums[name] / count)


class InfoMetrics(_Metrics):
    """For a factory's env, whose workers put them in the rows' infos."""

    def _on_step(self) -> bool:
        for info in self.locals["infos"]:
            for name, value in info.items():
                if isinstance(value, float | int) and name not in _NOT_METRICS:
                    self._sums[name] += value
                    self._counts[name] += 1
        return True


class TaskMetrics(_Metrics):
    """For a task: `function(state)` sees each step as a reward hook does, and returns a dict of arrays."""

    def __init__(self, env: RLGymVecEnv, function: Callable[[BatchState], Mapping[str, Any]]) -> None:
        super().__init__()
        self._function = function
        backend = env._origin.cars
        assert isinstance(backend, NativeBackend)
        try:
            backend.watch(Hook("the metrics function", self._measure))
        except HookError as error:
            raise UsageError(
                f"metrics: for a task it is called with a BatchState, and returns a dict of arrays: {error.__cause__!r}"
            ) from error.__cause__

    def _measure(self, state: BatchState) -> None:
        for name, given in self._function(state).items():
            values = np.asarray(given, np.float64)
            self._sums[name] += float(np.nansum(values))
            self._counts[name] += np.count_nonzero(~np.isnan(values))
