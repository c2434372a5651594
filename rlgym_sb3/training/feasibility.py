"""Refuses, with the remedy, what SB3 would fail on later or less clearly."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from gymnasium import spaces
from sb3_contrib import MaskablePPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecEnv

from rlgym_sb3.backends.memory import available_memory
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.training.config.algorithm_settings import AlgorithmSettings, OnPolicySettings
from rlgym_sb3.training.config.settings import Normalize

Space = spaces.Space[Any]

# Of SB3's NatureCNN.
_LEAST_IMAGE_SIDE = 36
# A float32 weight, its gradient and Adam's two moments.
_BYTES_A_WEIGHT = 16
# The action, the reward, the value and the like.
_OTHER_BYTES_A_STEP = 28


def check_normalize(normalize: Normalize, observations: Space) -> None:
    parts = observations.spaces if isinstance(observations, spaces.Dict) else {"": observations}
    for key in (normalize.norm_obs_keys or parts) if normalize.norm_obs else ():
        if not isinstance(parts.get(key), spaces.Box):
            raise UsageError(
                f"normalize: norm_obs needs Box observations, and this env has {observations}. "
                "Write normalize: {norm_obs: false}, or name the Box parts of a dict in norm_obs_keys."
            )


def check_spaces(model_class: type[BaseAlgorithm], kinds: tuple[type, ...], env: VecEnv) -> None:
    actions = env.action_space
    if not isinstance(actions, kinds):
        parser = "continuous" if spaces.Box in kinds else "lookup"
        raise UsageError(
            f"{model_class.__name__} needs {' or '.join(kind.__name__ for kind in kinds)} actions, and this env has "
            f"{actions}. For a task, add env_kwargs: {{action: {parser}}}, or --env-kwargs action:{parser}."
        )
    if isinstance(actions, spaces.Box) and not actions.is_bounded():
        raise UsageError(
            f"SB3 needs bounded actions, and this env has {actions}. "
            "Give the action parser's get_action_space finite bounds, such as Box(-1, 1)."
        )
    for space in (actions, *_parts(env.observation_space)):
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) and (
            np.any(space.start) or np.ndim(space.start) > 1
        ):
            raise UsageError(f"SB3 needs discrete spaces to be flat and to start at 0, and this env has {space}.")
    if issubclass(model_class, MaskablePPO) and not env.has_attr("action_masks"):
        raise UsageError(
            "ppo_mask needs action masks, and this env has none. For an RLGym env with LookupTableAction, add "
            "action_masks: rlgym_sb3.twins.actions:lookup_masks."
        )


def check_policy(policy: str, observations: Space) -> None:
    remedy = "Leave policy out, and one that suits is chosen."
    if isinstance(observations, spaces.Dict) != policy.startswith("MultiInput"):
        raise UsageError(f"policy: {policy} does not suit the observations {observations}. {remedy}")
    if policy.startswith("Cnn") and not is_image_space(observations):
        raise UsageError(f"policy: {policy} needs uint8 images and no norm_obs, not {observations}. {remedy}")
    for part in _parts(observations):
        if not policy.startswith("Mlp") and is_image_space(part) and not is_large_enough_for_a_cnn(part):
            raise UsageError(
                f"policy: {policy} needs images of at least {_LEAST_IMAGE_SIDE} pixels a side, not {part}. "
                "Return smaller ones as floats."
            )


def check_rollout(settings: AlgorithmSettings, steps: int) -> None:
    """SB3 checks this only as it builds a model, which a later stage does not do."""
    if steps < 2 and isinstance(settings, OnPolicySettings) and settings.normalize_advantage:
        raise UsageError("stages: with normalize_advantage, the steps of a rollout must be greater than 1")


def is_large_enough_for_a_cnn(images: Space) -> bool:
    """SB3 takes the shortest side for the channels."""
    return sorted(images.shape or ())[1] >= _LEAST_IMAGE_SIDE


def check_memory(arguments: Mapping[str, Any], policy: str, env: VecEnv) -> None:
    parts, layers = _parts(env.observation_space), arguments["policy_kwargs"].get("net_arch", [])
    networks = list(layers.values()) if isinstance(layers, dict) else [layers, layers]
    observation = sum(math.prod(part.shape or ()) * np.dtype(part.dtype).itemsize for part in parts)
    inputs = sum(int(spaces.flatdim(part)) for part in parts if policy.startswith("Mlp") or not is_image_space(part))
    steps = arguments.get("buffer_size") or arguments["n_steps"] * env.num_envs
    # A replay buffer holds each next observation too, and a rollout's are copied before an update.
    copies = 1 if arguments.get("optimize_memory_usage") else 2
    # Several rollouts are kept apart, and joined.
    copies *= arguments.get("n_rollouts", 1)
    weights = sum((before + 1) * after for widths in networks for before, after in pairwise([inputs, *widths]))
    batch = arguments.get("batch_size", steps)
    batch = batch if "buffer_size" in arguments else min(steps, batch, arguments.get("micro_batch_size") or batch)
    buffer = "buffer_size" if "buffer_size" in arguments else "rollout_steps, or n_steps or n_envs"
    buffer = f"n_rollouts, {buffer}" if arguments.get("n_rollouts", 1) > 1 else buffer
    needs = {
        buffer: steps * (copies * observation + _OTHER_BYTES_A_STEP),
        "net_arch": _BYTES_A_WEIGHT * weights,
        "batch_size or net_arch": batch * sum(map(sum, networks)) * np.float32().itemsize,
    }
    needed, available = sum(needs.values()), available_memory()
    if needed > available:
        raise UsageError(
            f"These settings need at least {min(needed, 10**21) / 1e9:,.1f} GB of memory, "
            f"and {available / 1e9:,.1f} GB is available. Lower {max(needs, key=needs.__getitem__)}."
        )


def _parts(space: Space) -> list[Space]:
    return list(space.values()) if isinstance(space, spaces.Dict) else [space]
