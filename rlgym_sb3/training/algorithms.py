"""The algorithms that `train` knows, and how settings become a model."""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecEnv

from rlgym_sb3.algorithms.ppo.algorithm import PPO, MaskablePPO
from rlgym_sb3.algorithms.q_learning.dqn import DQN
from rlgym_sb3.algorithms.q_learning.qrdqn import QRDQN
from rlgym_sb3.common.errors import UsageError, unknown_name
from rlgym_sb3.training import feasibility
from rlgym_sb3.training.config import algorithm_settings as schemas
from rlgym_sb3.training.config.algorithm_settings import AlgorithmSettings, OffPolicySettings, OnPolicySettings
from rlgym_sb3.training.config.references import resolve, with_classes
from rlgym_sb3.training.config.settings import ALTERNATIVES, RunSettings

_ANY = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_NOISES = {"normal": NormalActionNoise, "ornstein-uhlenbeck": OrnsteinUhlenbeckActionNoise}


class Algorithm(NamedTuple):
    schema: type[AlgorithmSettings]
    actions: tuple[type, ...]
    subclass: type[BaseAlgorithm] | None = None
    """What is built in place of SB3's own class."""

    def check(self, env: VecEnv, settings: AlgorithmSettings) -> None:
        feasibility.check_spaces(self.schema.STOCK, self.actions, env)
        policy = settings.policy or _suitable_policy(self.schema.STOCK, env.observation_space)
        if policy in self.schema.STOCK.policy_aliases:
            feasibility.check_policy(policy, env.observation_space)
            feasibility.check_memory(_arguments(settings, env), policy, env)

    def build(
        self, env: VecEnv, stages: Sequence[AlgorithmSettings], hyperparams: Mapping[str, Any], seed: int
    ) -> BaseAlgorithm:
        """An untrained model.

        :param stages: The present settings, and then those of the stages to come.
        :param hyperparams: The present value of each setting that can follow a schedule.
        """
        model_class, settings = self.subclass or self.schema.STOCK, stages[0]
        policy = settings.policy or _suitable_policy(model_class, env.observation_space)
        arguments = _arguments(settings, env) | dict(hyperparams)
        if isinstance(settings, OffPolicySettings):
            # SB3 chooses the kind of replay buffer by this, and the kind for n-step returns serves any n.
            arguments["n_steps"] = max(_sizes(stage, env.num_envs)["n_steps"] for stage in stages)
        arguments["policy"] = policy if policy in model_class.policy_aliases else resolve(policy)
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "You are trying to run .* on the GPU")  # true only of few rows
                if _evens_batches(settings):
                    warnings.filterwarnings("ignore", "You have specified a mini-batch size")
                model = model_class(env=env, seed=seed, device=_device(settings.device), **arguments)
        except (AssertionError, TypeError, ValueError) as error:  # how SB3 refuses its arguments
            raise UsageError(f"{model_class.__name__} cannot train this env with these settings: {error}") from error
        model._stats_window_size = settings.stats_window_size or max(100, env.num_envs)  # DDPG has no argument for it.
        resize(model, settings)
        for later in stages[1:]:
            feasibility.check_rollout(later, _sizes(later, env.num_envs)["n_steps"] * env.num_envs)
        return model


ALGORITHMS = {
    "ppo": Algorithm(schemas.PPOSettings, _ANY, PPO),
    "a2c": Algorithm(schemas.A2CSettings, _ANY),
    "dqn": Algorithm(schemas.DQNSettings, (spaces.Discrete,), DQN),
    "ddpg": Algorithm(schemas.DDPGSettings, (spaces.Box,)),
    "td3": Algorithm(schemas.TD3Settings, (spaces.Box,)),
    "sac": Algorithm(schemas.SACSettings, (spaces.Box,)),
    "ppo_mask": Algorithm(schemas.MaskablePPOSettings, _ANY[1:], MaskablePPO),
    "ppo_lstm": Algorithm(schemas.RecurrentPPOSettings, _ANY),
    "qrdqn": Algorithm(schemas.QRDQNSettings, (spaces.Discrete,), QRDQN),
    "tqc": Algorithm(schemas.TQCSettings, (spaces.Box,)),
    "trpo": Algorithm(schemas.TRPOSettings, _ANY),
    "crossq": Algorithm(schemas.CrossQSettings, (spaces.Box,)),
}


def find_algorithm(name: str) -> Algorithm:
    if name not in ALGORITHMS:
        raise UsageError(unknown_name("algorithm", name, ALGORITHMS))
    return ALGORITHMS[name]


def resize(model: Any, settings: AlgorithmSettings) -> None:
    """Between two rollouts, give a model the rollout and batch sizes of `settings`. The env's episodes go on."""
    n_steps_before = model.n_steps
    vars(model).update(_sizes(settings, model.n_envs))
    if model.n_steps == n_steps_before:
        return
    if not isinstance(settings, OffPolicySettings):
        model.rollout_buffer = _new_rollout_buffer(model)
    elif settings.replay_buffer_class is None:  # Here, n_steps is the length of a return.
        model.replay_buffer.n_steps = model.n_steps
        if "n_steps" in model.replay_buffer_kwargs:
            model.replay_buffer_kwargs["n_steps"] = model.n_steps


def _new_rollout_buffer(model: Any) -> Any:
    old, arguments = model.rollout_buffer, dict(model.rollout_buffer_kwargs)
    if isinstance(model, RecurrentPPO):
        arguments["hidden_state_shape"] = (model.n_steps, *old.hidden_state_shape[1:])
    arguments |= {name: getattr(model, name) for name in ("device", "gamma", "gae_lambda", "n_envs")}
    return type(old)(model.n_steps, model.observation_space, model.action_space, **arguments)


def _arguments(settings: AlgorithmSettings, env: VecEnv) -> dict[str, Any]:
    not_sb3s = {*RunSettings.model_fields, *ALTERNATIVES, "noise_type", "noise_std"} - {"policy_kwargs"}
    arguments = with_classes(settings.model_dump(exclude=not_sb3s)) | _sizes(settings, env.num_envs)
    if isinstance(settings, OffPolicySettings):
        arguments["gradient_steps"] = 1  # set before each rollout
        if isinstance(settings.train_freq, list):
            if env.num_envs > 1:
                raise UsageError(f"train_freq in episodes needs one row, and there are {env.num_envs}: give steps")
            arguments["train_freq"] = tuple(settings.train_freq)
    if isinstance(settings, schemas.ContinuousSettings) and settings.noise_type:
        mean = np.zeros(env.action_space.shape or ())
        arguments["action_noise"] = _NOISES[settings.noise_type](mean, mean + settings.noise_std)
    return arguments


def _sizes(settings: AlgorithmSettings, rows: int) -> dict[str, int]:
    """SB3's `n_steps`, and its `batch_size` where the algorithm has one."""
    sizes = {key: getattr(settings, key) for key in ("n_steps", "batch_size") if hasattr(settings, key)}
    if isinstance(settings, OnPolicySettings):
        if settings.rollout_steps:
            sizes["n_steps"] = math.ceil(settings.rollout_steps / rows)
        if "batch_size" in sizes and _evens_batches(settings):
            steps = sizes["n_steps"] * rows
            sizes["batch_size"] = math.ceil(steps / max(1, round(steps / sizes["batch_size"])))
    return sizes


def _evens_batches(settings: AlgorithmSettings) -> bool:
    """Where the user has not counted the rows, a rollout may leave a last batch of a few, whose update is noise."""
    return bool(getattr(settings, "rollout_steps", None) or settings.opponents)


def _suitable_policy(model_class: type[BaseAlgorithm], observations: spaces.Space[Any]) -> str:
    kind = "MultiInput" if isinstance(observations, spaces.Dict) else "Mlp"
    if is_image_space(observations) and feasibility.is_large_enough_for_a_cnn(observations):
        kind = "Cnn"
    aliases = model_class.policy_aliases
    return next((alias for alias in aliases if alias.startswith(kind)), next(iter(aliases)))


def _device(name: str) -> str:
    """SB3 would fall back to the CPU without a word."""
    if name not in ("auto", "cpu"):
        device = torch.device(name)
        if (device.index or 0) >= getattr(torch, device.type).device_count():
            raise UsageError(f"device: torch finds no {name} here. Use cpu, or auto.")
    return name
