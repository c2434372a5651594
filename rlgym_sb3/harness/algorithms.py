"""The algorithms that `train` knows, and how settings become a model."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv

from rlgym_sb3.batch.memory import available_memory
from rlgym_sb3.errors import UsageError, unknown_name
from rlgym_sb3.harness.settings import PPOSettings, RunSettings

Space = spaces.Space[Any]

# Of SB3's NatureCNN.
_LEAST_IMAGE_SIDE = 36
# A float32 weight, its gradient and Adam's two moments.
_BYTES_A_WEIGHT = 16
# The action, the reward, the value and the like.
_OTHER_BYTES_A_STEP = 28


class Algorithm(NamedTuple):
    model_class: type[BaseAlgorithm]
    settings_class: type[RunSettings]

    def build(self, env: VecEnv, settings: RunSettings, seed: int) -> BaseAlgorithm:
        is_dict = isinstance(env.observation_space, spaces.Dict)
        policy = settings.policy or ("MultiInputPolicy" if is_dict else "MlpPolicy")
        _check_spaces(env)
        _check_policy(policy, env.observation_space)
        _check_memory(settings, policy, env)

        arguments: dict[str, Any] = settings.model_dump(
            exclude=RunSettings.model_fields.keys() - {"gamma", "policy_kwargs"}
        )
        for name, value in arguments.items():
            if isinstance(value, str) and value.startswith("lin_"):
                arguments[name] = _falling(float(value.removeprefix("lin_")), settings, env.num_envs)
        arguments["policy_kwargs"]["activation_fn"] = getattr(torch.nn, settings.policy_kwargs.activation_fn)
        arguments["policy"] = policy
        try:
            return self.model_class(env=env, seed=seed, **arguments)
        except AssertionError as error:  # how SB3 refuses its arguments
            raise UsageError(
                f"{self.model_class.__name__} cannot train this env with these settings: {error}"
            ) from error


ALGORITHMS = {"ppo": Algorithm(PPO, PPOSettings)}


def find_algorithm(name: str) -> Algorithm:
    if name not in ALGORITHMS:
        raise UsageError(unknown_name("algorithm", name, ALGORITHMS))
    return ALGORITHMS[name]


def check_normalize(settings: RunSettings, observation_space: Space) -> None:
    """Refuse what VecNormalize would."""
    for part in _parts(observation_space):
        if settings.normalize.norm_obs and not isinstance(part, spaces.Box):
            raise UsageError(
                f"normalize: norm_obs needs Box observations, and this env has {part}. "
                "Write normalize: {norm_obs: false}."
            )


def _falling(first: float, settings: RunSettings, n_rows: int) -> LinearSchedule | float:
    """Follows the progress at a rollout's start, though SB3 passes that at its end. Stock SB3 can load it."""
    lag = settings.rollout_size(n_rows) / settings.n_timesteps
    return first if lag >= 1 else LinearSchedule(first * (1 + lag), end=0.0, end_fraction=1 + lag)


def _check_spaces(env: VecEnv) -> None:
    actions = env.action_space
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


def _check_policy(policy: str, observations: Space) -> None:
    is_dict = isinstance(observations, spaces.Dict)
    remedy = "Leave policy out, and one that suits is chosen."
    if is_dict != (policy == "MultiInputPolicy"):
        raise UsageError(f"policy: {policy} does not suit the observations {observations}. {remedy}")
    if policy == "CnnPolicy" and not is_image_space(observations):
        raise UsageError(f"policy: CnnPolicy needs uint8 images and no norm_obs, not {observations}. {remedy}")
    for part in _parts(observations):
        # SB3 takes the shortest side for the channels.
        if policy != "MlpPolicy" and is_image_space(part) and sorted(part.shape or ())[1] < _LEAST_IMAGE_SIDE:
            raise UsageError(
                f"policy: {policy} needs images of at least {_LEAST_IMAGE_SIDE} pixels a side, not {part}. "
                "Return smaller ones as floats."
            )


def _check_memory(settings: RunSettings, policy: str, env: VecEnv) -> None:
    parts, layers = _parts(env.observation_space), settings.policy_kwargs.net_arch
    observation = sum(math.prod(part.shape or ()) * np.dtype(part.dtype).itemsize for part in parts)
    inputs = sum(int(spaces.flatdim(part)) for part in parts if policy == "MlpPolicy" or not is_image_space(part))
    steps = settings.rollout_size(env.num_envs)
    batch = min(steps, getattr(settings, "batch_size", 0))
    needs = {
        # SB3 copies the observations before an update.
        "n_steps or n_envs": steps * (2 * observation + _OTHER_BYTES_A_STEP),
        # The actor and the critic each have the layers.
        "net_arch": 2 * _BYTES_A_WEIGHT * sum((before + 1) * after for before, after in pairwise([inputs, *layers])),
        "batch_size or net_arch": 2 * batch * sum(layers) * np.float32().itemsize,
    }
    needed, available = sum(needs.values()), available_memory()
    if needed > available:
        raise UsageError(
            f"These settings need at least {min(needed, 10**21) / 1e9:,.1f} GB of memory, "
            f"and {available / 1e9:,.1f} GB is available. Lower {max(needs, key=needs.__getitem__)}."
        )


def _parts(space: Space) -> list[Space]:
    return list(space.values()) if isinstance(space, spaces.Dict) else [space]
