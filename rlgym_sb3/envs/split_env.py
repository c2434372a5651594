"""Divides an env's rows among several models, each of which gets a VecEnv of its own."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Protocol, cast
from weakref import WeakSet

import gymnasium
import numpy as np
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn

from rlgym_sb3.agents.policy.wrappers import EnvView
from rlgym_sb3.backends.buffers import Array, Observations, map_arrays
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.envs.argument_checks import ActionChecker, checked_rows
from rlgym_sb3.envs.rlgym_vec_env import GameTotals, RLGymVecEnv
from rlgym_sb3.envs.row_groups import Groups, by_agents, by_rows, by_team


class SharedEnv:
    """`env` is `base` under any wrappers that all the groups share."""

    def __init__(self, env: VecEnv, base: RLGymVecEnv, groups: Groups) -> None:
        self.env, self.base, self.groups = env, base, groups
        self.rows_in_last_step = groups.rows
        self._options: list[dict[str, Any]] = [{} for _ in range(env.num_envs)]
        self._reset_infos = base.reset_infos
        self._finish: tuple[WeakSet[object], GameTotals] | None = None

    def reset(self) -> dict[str, Observations]:
        self._finish = None
        self._options = [{} for _ in self._options]
        observations = cast(Observations, self.env.reset())
        self._reset_infos = self.base.reset_infos
        self.groups.follow(np.ones(self.env.num_envs, bool))
        return {name: _take(observations, rows) for name, rows in self.groups.rows.items()}

    def step(self, actions: Mapping[str, Array]) -> dict[str, VecEnvStepReturn]:
        before = self.rows_in_last_step = self.groups.rows
        by_group = np.concatenate([actions[name] for name in before])
        by_row = np.empty_like(by_group)
        by_row[np.concatenate(list(before.values()))] = by_group
        observations, rewards, dones, infos = self.env.step(by_row)
        self.groups.follow(dones)
        # Where an episode has ended, only the observation is of the next one, in which the rows may be others.
        return {
            name: (
                _take(cast(Observations, observations), self.groups.rows[name]),
                rewards[rows],
                dones[rows],
                [infos[row] for row in rows.tolist()],
            )
            for name, rows in before.items()
        }

    def set_options(self, options_of_row: Mapping[int, dict[str, Any]]) -> None:
        """Leaves those of the other rows as their own views set them."""
        options = [options_of_row.get(row, former) for row, former in enumerate(self._options)]
        self.env.set_options(options)
        self._options = options

    def was_reset_directly(self) -> bool:
        return self.base.reset_infos is not self._reset_infos  # Each reset makes a new list.

    def note_finish(self, followers: list[object]) -> None:
        """Note that these very objects are up to date with the matches."""
        self._finish = WeakSet(followers), self.base.game_totals()

    def can_continue(self, followers: list[object]) -> bool:
        """Whether they still are. That is forgotten afterwards, so a run that breaks off leaves nothing up to date."""
        finish, self._finish = self._finish, None
        if finish is None or self.was_reset_directly():
            return False
        return all(follower in finish[0] for follower in followers) and self.base.game_totals() == finish[1]


def _take(observations: Observations, rows: Array) -> Observations:
    return map_arrays(lambda array: array[rows], observations)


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


def split_env(
    env: VecEnv,
    *,
    agents: Mapping[str, Iterable[Hashable]] | None = None,
    rows: Mapping[str, Iterable[int]] | None = None,
) -> dict[str, VecEnv]:
    """A view, which is a VecEnv, for each group of rows: build a model on each, and pass them to `learn_together`.

    The groups are the teams, "blue" and "orange", unless `agents` or `rows` is given. Every row must be in exactly one.
    The env is reset to find its teams or agents.

    :param env: An `RLGymVecEnv`, under any wrappers that all the models are to share.
    :param agents: Each group's name and its agents' ids.
    :param rows: Each group's name and its rows, in the order that its view is to have them.
    """
    base = env.unwrapped if isinstance(env, VecEnv) else env
    if not isinstance(base, RLGymVecEnv):
        raise UsageError(f"split_env needs an RLGymVecEnv, with or without wrappers, not {type(base).__name__}")
    if env.num_envs != base.num_envs:
        raise UsageError(f"a wrapper turns the env's {base.num_envs} rows into {env.num_envs}, so it cannot be split")
    if agents is not None and rows is not None:
        raise UsageError("pass agents= or rows=, not both")
    if rows is not None:
        groups = by_rows(env.num_envs, rows)
    else:
        base.reset()
        groups = by_team(base) if agents is None else by_agents(base, agents)
    shared = SharedEnv(env, base, groups)
    return {name: GroupEnv(shared, name) for name in groups.rows}
