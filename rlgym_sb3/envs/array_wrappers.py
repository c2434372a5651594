"""What SB3's VecMonitor and VecNormalize do to a step, without their loops over rows. They keep their own state."""

import time
from operator import itemgetter
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnvWrapper, VecMonitor, VecNormalize

from rlgym_sb3.backends.buffers import Observations, arrays_of, map_arrays
from rlgym_sb3.backends.groups import Rows
from rlgym_sb3.backends.steps import Step


class ArrayWrappers:
    """Stands in for wrappers that `can_replace` has allowed.

    :param wrappers: From the innermost outwards.
    :param is_watched: Whether someone may change a step's arrays in place.
    """

    def __init__(self, wrappers: list[VecEnvWrapper], is_watched: bool) -> None:
        self._wrappers, self._is_watched = wrappers, is_watched
        self._normalizer = next((wrapper for wrapper in wrappers if isinstance(wrapper, VecNormalize)), None)
        self._normalized: Observations | None = None

    @staticmethod
    def can_replace(wrappers: list[VecEnvWrapper]) -> bool:
        kinds = [type(wrapper) for wrapper in wrappers]
        return (
            set(kinds) <= {VecMonitor, VecNormalize}
            and kinds.count(VecNormalize) <= 1
            and not any(wrapper.info_keywords for wrapper in wrappers if isinstance(wrapper, VecMonitor))
        )

    @property
    def keeps_observations(self) -> bool:
        return self._normalizer is None or not self._normalizer.norm_obs

    def observe(self, observations: Observations, rows: Rows) -> Observations:
        """Some rows of a step that is not yet whole. Either all of a step's rows are observed so, or none.

        They are normalised by the statistics of the steps before, since this one's are not yet known.
        """
        seen: Any = map_arrays(itemgetter(rows), observations)
        if self._normalizer is not None and not self.keeps_observations:
            seen, n_rows = self._normalizer.normalize_obs(seen), self._normalizer.num_envs
            if self._normalized is None:
                self._normalized = map_arrays(lambda part: np.empty((n_rows, *part.shape[1:]), part.dtype), seen)
            for whole, part in zip(arrays_of(self._normalized), arrays_of(seen), strict=True):
                whole[rows] = part
        return seen  # type: ignore[no-any-return]

    def apply(self, step: Step) -> Step:
        for wrapper in self._wrappers:
            if isinstance(wrapper, VecMonitor):
                _monitor(wrapper, step)
            else:
                self._normalize(wrapper, step)
        return step

    def _normalize(self, wrapper: Any, step: Step) -> None:
        wrapper.old_obs, wrapper.old_reward = step.observations, step.rewards
        normalized, self._normalized = self._normalized, None
        if wrapper.norm_obs:
            if wrapper.training and isinstance(step.observations, dict):
                for key, moments in wrapper.obs_rms.items():
                    moments.update(step.observations[key])
            elif wrapper.training:
                wrapper.obs_rms.update(step.observations)
            step.observations = wrapper.normalize_obs(step.observations) if normalized is None else normalized
            step.terminal_observations = wrapper.normalize_obs(step.terminal_observations)
        elif self._is_watched:
            step.observations = map_arrays(np.ndarray.copy, step.observations)
        if wrapper.training:
            # `np.mean` and `np.var` spend most of their time in Python.
            wrapper.returns = returns = wrapper.returns * wrapper.gamma + step.rewards
            mean = np.add.reduce(returns) / len(returns)
            wrapper.ret_rms.update_from_moments(mean, np.add.reduce((returns - mean) ** 2) / len(returns), len(returns))
        step.rewards = wrapper.normalize_reward(step.rewards)
        wrapper.returns[step.ends.rows] = 0


def _monitor(wrapper: VecMonitor, step: Step) -> None:
    wrapper.episode_returns += step.rewards
    wrapper.episode_lengths += 1
    if not len(rows := step.ends.rows):
        return
    seconds = round(time.time() - wrapper.t_start, 6)
    totals = zip(wrapper.episode_returns[rows], wrapper.episode_lengths[rows], strict=True)
    step.ends.episodes[:] = [{"r": reward, "l": length, "t": seconds} for reward, length in totals]
    wrapper.episode_returns[rows] = wrapper.episode_lengths[rows] = 0
    wrapper.episode_count += len(rows)
    if wrapper.results_writer:
        for episode in step.ends.episodes:
            wrapper.results_writer.write_row(episode)
