"""Logs the means of a user's own metrics."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

from rlgym_sb3.errors import UsageError
from rlgym_sb3.harness import envs
from rlgym_sb3.harness.env_sources import EnvSource
from rlgym_sb3.hooks.memory import Memory
from rlgym_sb3.hooks.records import agents_of
from rlgym_sb3.hooks.state import BatchState, Scene
from rlgym_sb3.log_keys import record_mean
from rlgym_sb3.tasks.task import Task
from rlgym_sb3.vec_env.rlgym_vec_env import RLGymVecEnv

_NOT_METRICS = {"TimeLimit.truncated", "goal_difference"}


def metrics_callbacks(env: VecEnv, source: EnvSource, name: str | None) -> list[BaseCallback]:
    """:param name: The setting `metrics`."""
    if name is None or not isinstance(env, RLGymVecEnv):
        return []
    return [TaskMetrics(env, envs.named("metrics", name)) if isinstance(source, Task) else InfoMetrics()]


class InfoMetrics(BaseCallback):
    """For a factory's env, whose workers put them in the rows' infos."""

    def _on_rollout_start(self) -> None:
        self._values: defaultdict[str, list[float]] = defaultdict(list)

    def _on_step(self) -> bool:
        for info in self.locals["infos"]:
            for name, value in info.items():
                if isinstance(value, float | int) and name not in _NOT_METRICS:
                    self._values[name].append(value)
        return True

    def _on_rollout_end(self) -> None:
        for name, values in self._values.items():
            record_mean(self.logger, "metrics", name, sum(values) / len(values))


class TaskMetrics(BaseCallback):
    """For a task: `function(state)` takes a hook's `BatchState` after each step, and returns a dict of arrays."""

    def __init__(self, env: RLGymVecEnv, function: Callable[[BatchState], Mapping[str, Any]]) -> None:
        super().__init__()
        self._batch, self._function = env._origin.cars, function
        shapes = self._batch.shapes
        self._matches = {own: [n for n, shape in enumerate(shapes) if shape == own] for own in set(shapes) if own}
        self._rng = np.random.default_rng(0)
        try:
            list(self._measure())
        except Exception as error:
            raise UsageError(
                f"metrics: for a task it is called with a BatchState, and returns a dict of arrays: {error!r}"
            ) from error

    def _on_step(self) -> bool:
        for name, mean in self._measure():
            record_mean(self.logger, "metrics", name, mean)
        return True

    def _measure(self) -> Iterator[tuple[str, float]]:
        totals: defaultdict[str, Any] = defaultdict(lambda: np.zeros(2))
        for shape, matches in self._matches.items():
            records = self._batch.records(matches)
            scene = Scene(agents_of(*shape), np.array(matches), self._rng, Memory(len(matches)))
            for name, values in self._function(BatchState(records, records, scene)).items():
                totals[name] += (np.sum(values), np.size(values))
        return ((name, total / count) for name, (total, count) in totals.items() if count)
