"""Chooses the policy class for a new model's `policy_kwargs`, and fits attention to the model's env."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, VecNormalize

from rlgym_sb3.agents.policy.networks import EXTENDED_POLICIES, EntityLayout, ExtendedPolicy, NetworkOptions
from rlgym_sb3.agents.policy.wrappers import layers_of
from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.backends.native.backend import NativeBackend
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.envs.rlgym_vec_env import RLGymVecEnv


def choose_policy(policy_class: Any, policy_kwargs: dict[str, Any], env: VecEnv | None) -> tuple[Any, dict[str, Any]]:
    """The class and its arguments. They are SB3's own wherever those can build the network, so that SB3 can load it."""
    if policy_class not in EXTENDED_POLICIES:
        return policy_class, policy_kwargs
    options, kwargs = NetworkOptions.split(policy_kwargs)
    if options.attention and not options.entities and env is not None:
        options = options.replace(entities=_entities_of_task(env))
    chosen = {key: value for key, value in options.model_dump().items() if value}
    has_trunk = isinstance(widths := kwargs.get("net_arch"), Mapping) and widths.get("shared")
    return (EXTENDED_POLICIES[policy_class] if chosen or has_trunk else policy_class), kwargs | chosen


def warn_of_ignored_layers(policy: Any) -> None:
    """SB3 passes over any other key of `net_arch` without a word."""
    if type(policy.mlp_extractor).__module__.startswith("stable_baselines3.") and isinstance(policy.net_arch, Mapping):
        for key in [key for key, widths in policy.net_arch.items() if widths and key not in ("pi", "vf")]:
            warnings.warn(
                f"{type(policy).__name__} ignores {key!r} in net_arch. The keys are pi and vf, and also shared unless "
                "the policy class is your own.",
                stacklevel=3,
            )


def keep_entities_unnormalized(policy: Any, env: VecEnv | None) -> None:
    """Statistics for each place in the list would blur the flags, and make the order of the entities matter."""
    if env is None or not isinstance(policy, ExtendedPolicy) or not (entities := policy.options.entities):
        return
    for wrapper in layers_of(env)[1]:
        if isinstance(wrapper, VecFrameStack):
            raise UsageError("attention cannot be used with a frame stack. Leave one of the two out.")
        if isinstance(wrapper, VecNormalize) and wrapper.norm_obs:
            if wrapper.observation_space.shape != policy.observation_space.shape:
                raise UsageError("attention needs VecNormalize to be outside any wrapper that reshapes the observation")
            wrapper.obs_rms = _PartialMeanStd(wrapper.obs_rms, entities.columns().span)  # type: ignore[assignment]


def _entities_of_task(env: VecEnv) -> EntityLayout | None:
    base, wrappers = layers_of(env)
    if not isinstance(base, RLGymVecEnv) or not isinstance(backend := base._origin.cars, NativeBackend):
        return None
    found, start = [], 0
    for part, size in zip(backend.task.padded_observation(), backend._observation_sizes, strict=True):
        if shape := part.entity_shape():
            found.append(EntityLayout(start=start, count=shape[0], width=shape[1]))
        start += size
    if len(found) > 1:
        raise UsageError("The task has several parts with entities. Give entities in policy_kwargs to choose one.")
    is_stacked = any(isinstance(wrapper, VecFrameStack) for wrapper in wrappers)  # That has a refusal of its own.
    if found and not is_stacked and env.observation_space.shape != base.observation_space.shape:
        raise UsageError("A wrapper reshapes the task's observation, so give entities in policy_kwargs.")
    return found[0] if found else None


class _PartialMeanStd(RunningMeanStd):
    """Goes on from `moments`, and holds some columns at a mean of 0 and a variance of 1."""

    def __init__(self, moments: Any, columns: slice) -> None:
        self._columns = columns
        self.mean, self.var = self._held(moments.mean, moments.var)
        self.count = moments.count

    def update_from_moments(self, batch_mean: Array, batch_var: Array, batch_count: float) -> None:
        super().update_from_moments(*self._held(batch_mean, batch_var), batch_count)

    def __reduce__(self) -> tuple[Any, ...]:
        """As SB3's class, so that a saved VecNormalize needs neither this package nor trust."""
        return RunningMeanStd, (), vars(self.copy())

    def _held(self, mean: Array, var: Array) -> tuple[Array, Array]:
        mean, var = np.array(mean), np.array(var)
        mean[self._columns], var[self._columns] = 0, 1
        return mean, var
