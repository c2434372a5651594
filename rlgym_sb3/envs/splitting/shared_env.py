"""The env behind a set of views: it joins their actions and shares out the results."""

from collections.abc import Mapping
from typing import Any, cast
from weakref import WeakSet

import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvStepReturn

from rlgym_sb3.backends.buffers import Array, Observations, map_arrays
from rlgym_sb3.envs.rlgym_vec_env import GameTotals, RLGymVecEnv
from rlgym_sb3.envs.splitting.groups import Groups


class SharedEnv:
    """`env` is `base` under any wrappers that all the groups share."""

    def __init__(self, env: VecEnv, base: RLGymVecEnv, groups: Groups) -> None:
        self.env, self.base, self.groups = env, base, groups
        self.rows_in_last_step = groups.rows
        self.is_in_use = False
        self._options: list[dict[str, Any]] = [{} for _ in range(env.num_envs)]
        self._own_reset_infos = base.reset_infos
        self._bookmark: tuple[WeakSet[object], GameTotals] | None = None

    def reset(self) -> dict[str, Observations]:
        self._bookmark = None
        self._options = [{} for _ in self._options]
        observations = cast(Observations, self.env.reset())
        self._own_reset_infos = self.base.reset_infos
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
        options = [options_of_row.get(row, own) for row, own in enumerate(self._options)]
        self.env.set_options(options)
        self._options = options

    def was_reset_directly(self) -> bool:
        return self.base.reset_infos is not self._own_reset_infos  # Each reset makes a new list.

    def leave_bookmark(self, holders: list[object]) -> None:
        """Note that these very objects are up to date with the matches."""
        self._bookmark = WeakSet(holders), self.base.game_totals()

    def take_bookmark(self, holders: list[object]) -> bool:
        """Whether they still are. The bookmark is gone afterwards, so a run that breaks off leaves none."""
        bookmark, self._bookmark = self._bookmark, None
        if bookmark is None or self.was_reset_directly():
            return False
        return all(holder in bookmark[0] for holder in holders) and self.base.game_totals() == bookmark[1]


def _take(observations: Observations, rows: Array) -> Observations:
    return map_arrays(lambda array: array[rows], observations)
