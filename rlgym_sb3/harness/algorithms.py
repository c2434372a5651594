"""The algorithms that `train` knows, and how settings become a model."""

from typing import Any, NamedTuple

import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv

from rlgym_sb3.errors import UsageError, unknown_name
from rlgym_sb3.harness.settings import PPOSettings, RunSettings


class Algorithm(NamedTuple):
    model_class: type[BaseAlgorithm]
    settings_class: type[RunSettings]

    def build(self, env: VecEnv, settings: RunSettings, seed: int) -> BaseAlgorithm:
        arguments: dict[str, Any] = settings.model_dump(exclude={"n_timesteps", "n_envs", "normalize"})
        for name, value in arguments.items():
            if isinstance(value, str) and value.startswith("lin_"):
                arguments[name] = LinearSchedule(float(value.removeprefix("lin_")), end=0.0, end_fraction=1.0)
        arguments["policy_kwargs"]["activation_fn"] = getattr(torch.nn, settings.policy_kwargs.activation_fn)
        if settings.policy is None:
            arguments["policy"] = "MultiInputPolicy" if isinstance(env.observation_space, spaces.Dict) else "MlpPolicy"
        return self.model_class(env=env, seed=seed, **arguments)


ALGORITHMS = {"ppo": Algorithm(PPO, PPOSettings)}


def find_algorithm(name: str) -> Algorithm:
    if name not in ALGORITHMS:
        raise UsageError(unknown_name("algorithm", name, ALGORITHMS))
    return ALGORITHMS[name]
