"""Refuses settings that do not go with each other or with the env, where SB3 would fail late or not name them."""

from typing import Any

from gymnasium import spaces
from sb3_contrib.common.maskable.buffers import MaskableDictRolloutBuffer, MaskableRolloutBuffer
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3 import PPO
from stable_baselines3.common.buffers import DictReplayBuffer, DictRolloutBuffer

from rlgym_sb3.algorithms.ppo.rollout_buffer import ON_DEVICE
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.training.config.algorithm_settings import (
    AlgorithmSettings,
    CrossQSettings,
    OffPolicySettings,
)
from rlgym_sb3.training.config.references import resolve
from rlgym_sb3.training.config.schedules import Constant

_FLATTEN = "Have the env give one flat array, as env_wrapper: gymnasium.wrappers.FlattenObservation does for Gymnasium."


def check_combinations(
    settings: AlgorithmSettings, observations: spaces.Space[Any], actions: spaces.Space[Any], is_masked: bool
) -> None:
    if getattr(settings, "use_sde", False) and not isinstance(actions, spaces.Box):
        raise UsageError(f"use_sde needs continuous actions, and this env has {actions}")
    is_dict = isinstance(observations, spaces.Dict)
    if is_dict and isinstance(settings, CrossQSettings) and settings.policy in (None, "MlpPolicy"):
        raise UsageError(f"crossq has no policy for dict observations. {_FLATTEN}")
    if is_dict and getattr(settings, "sub_sampling_factor", 1) > 1:
        raise UsageError(f"sub_sampling_factor does not work with dict observations. {_FLATTEN}")
    for key in ("rollout_buffer_class", "replay_buffer_class"):
        if name := getattr(settings, key, None):
            _check_buffer_class(key, kind := resolve(name, key), is_dict, is_masked)
            if kind not in ON_DEVICE and getattr(settings, "advantage_filter", Constant(0)) != Constant(0):
                raise UsageError(f"{key} draws its own batches, so give advantage_filter:0 for all stages")
    if getattr(settings, "use_masking", False) and is_masked and settings.policy not in (None, *PPO.policy_aliases):
        _check_maskable(settings.policy)
    if isinstance(settings, OffPolicySettings):
        _check_replay(settings, is_dict)


def _check_buffer_class(key: str, kind: Any, is_dict: bool, is_masked: bool) -> None:
    """A class of the user's own may take anything."""
    if not (isinstance(kind, type) and kind.__module__.startswith(("stable_baselines3.", "sb3_contrib."))):
        return
    remedy = f"Leave {key} out, and one that suits is chosen."
    if issubclass(kind, DictRolloutBuffer | DictReplayBuffer) != is_dict:
        raise UsageError(f"{key}: {kind.__name__} is {'not' if is_dict else 'only'} for dict observations. {remedy}")
    if issubclass(kind, MaskableRolloutBuffer | MaskableDictRolloutBuffer) != is_masked:
        raise UsageError(f"{key}: {kind.__name__} is {'not' if is_masked else 'only'} for action masks. {remedy}")


def _check_maskable(policy: Any) -> None:
    if isinstance(kind := resolve(policy), type) and not issubclass(kind, MaskableActorCriticPolicy):
        raise UsageError(f"{policy} is no MaskableActorCriticPolicy, so it cannot use masks. Set use_masking to false.")


def _check_replay(settings: OffPolicySettings, is_dict: bool) -> None:
    if settings.replay_buffer_class is not None:  # SB3 then leaves n-step returns to that class.
        return
    if settings.n_steps > 1 and is_dict:
        raise UsageError(f"n_steps above 1 does not work with dict observations. {_FLATTEN}")
    if settings.n_steps > 1 and settings.optimize_memory_usage:
        raise UsageError("n_steps above 1 does not work with optimize_memory_usage. Leave one of them out.")
