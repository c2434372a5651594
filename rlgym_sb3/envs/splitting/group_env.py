"""One group of an env's rows as a VecEnv."""

from collections.abc import Sequence
from typing import Any, Protocol

import gymnasium
import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn

from rlgym_sb3.agents.policy.wrappers import EnvView
from rlgym_sb3.backends.buffers import Array, Observations
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.envs.actions import ActionChecker
from rlgym_sb3.envs.indices import checked_rows
from rlgym_sb3.envs.splitting.shared_env import SharedEnv


class GroupStepper(Protocol):
    """Answers a view's resets and steps while the models play together."""

    def reset(self) -> Observations: ...

    def step(self, actions: Array) -> VecEnvStepReturn: ...


class GroupEnv(EnvView):
    """Its rows share their matches with those of other views, so it steps only when it has a `driver`."""

    def __init__(self, shared: SharedEnv, name: str) -> None:
        self.shared, self.name, self.whole_env = shared, name, shared.env
        self.driver: GroupStepper | None = None
        self._actions: Array | None = None
        env, base = shared.env, shared.base
        match_of_row = np.array([match for match in range(base.n_matches) for _ in base.rows_of(match)])
        # The env checks actions too, but could not say whose they were.
        self._check_actions = ActionChecker(env.action_space, match_of_row[self._rows])
        super().__init__(len(self._rows), env.observation_space, env.action_space)
        self.metadata = dict(base.metadata)

    def reward_terms(self) -> dict[str, Array]:
        """What each term added to the reward of each of this view's rows in the last step."""
        rows = self.shared.rows_in_last_step[self.name]
        return {term: values[rows] for term, values in self.shared.base.reward_terms().items()}

    def action_masks(self) -> Array:
        """(rows, choices) of the actions that each of this view's rows may take next."""
        return np.stack(self.env_method("action_masks"))

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Seeds the next reset of the whole env, so the last seed that any view is given counts."""
        seeds = self.whole_env.seed(seed)
        return [seeds[row] for row in self._env_rows(None)]

    def set_options(self, options: list[dict[str, Any]] | dict[str, Any] | None = None) -> None:
        if options is None or isinstance(options, dict):
            options = [options or {}] * self.num_envs
        if len(options) != self.num_envs:
            raise UsageError(f"A list of options needs {self.num_envs} dicts, one a row, not {len(options)}")
        self.shared.set_options(dict(zip(self._env_rows(None), options, strict=True)))

    def reset(self) -> VecEnvObs:
        self._actions = None
        return self.driver.reset() if self.driver else self.shared.reset()[self.name]

    def step_async(self, actions: Array) -> None:
        self._require_driver()
        self._actions = self._check_actions(actions)

    def step_wait(self) -> VecEnvStepReturn:
        driver = self._require_driver()
        actions, self._actions = self._actions, None
        if actions is None:
            raise RuntimeError("No step is under way: call step_async() first.")
        return driver.step(actions)

    def close(self) -> None:
        """Closes the whole env."""
        self.whole_env.close()

    def has_attr(self, attr_name: str) -> bool:
        return self.whole_env.has_attr(attr_name)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return self.whole_env.get_attr(attr_name, self._env_rows(indices))

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self.whole_env.set_attr(attr_name, value, self._env_rows(indices))

    def env_method(
        self, method_name: str, *method_args: Any, indices: VecEnvIndices = None, **method_kwargs: Any
    ) -> list[Any]:
        return self.whole_env.env_method(method_name, *method_args, indices=self._env_rows(indices), **method_kwargs)

    def env_is_wrapped(
        self, wrapper_class: type[gymnasium.Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        return self.whole_env.env_is_wrapped(wrapper_class, self._env_rows(indices))

    def get_images(self) -> Sequence[Array | None]:
        return self.whole_env.get_images()

    def render(self, mode: str | None = None) -> Array | None:
        return self.whole_env.render(mode)

    @property
    def _rows(self) -> Array:
        return self.shared.groups.rows[self.name]

    def _env_rows(self, indices: VecEnvIndices) -> list[int]:
        rows: list[int] = self._rows.tolist()
        return [rows[index] for index in checked_rows(indices, len(rows), f"the view {self.name!r}")]

    def _require_driver(self) -> GroupStepper:
        if self.driver is None:
            raise UsageError(
                f"The view {self.name!r} cannot step alone, as its matches need the other views' actions too. "
                "Train with learn_together() in place of model.learn(), and evaluate on an env of its own."
            )
        return self.driver
