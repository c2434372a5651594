"""Lets a model play its rows without learning.

Its place in the episodes is kept in the attributes that `learn()` uses, so either can take over from the other.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib import MaskablePPO, RecurrentPPO
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.utils import obs_as_tensor
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecNormalize

from rlgym_sb3.backends.buffers import Array


def act_until_cancelled(model: BaseAlgorithm, env: VecEnv) -> NoReturn:
    with _statistics_fixed(env):
        if model._last_obs is None:
            _note_place(model, env.reset(), np.ones(env.num_envs, bool))
        while True:
            actions, memory = _decide(model, env)
            observations, _, dones, _ = env.step(actions)
            # Only now, since the last decision of a run is never played.
            _note_place(model, observations, dones)
            if isinstance(model, RecurrentPPO):
                model._last_lstm_states = memory


@torch.no_grad()
def _decide(model: BaseAlgorithm, env: VecEnv) -> tuple[Array, Any]:
    """The actions, drawn as in training, and a recurrent policy's next state."""
    observations: Any = model._last_obs
    if model.use_sde:  # Otherwise one draw of the noise would bend the policy for the whole run.
        policy: Any = model.policy
        policy.reset_noise(env.num_envs)
    if isinstance(model, RecurrentPPO):
        return _decide_with_memory(model, observations)
    if isinstance(model, MaskablePPO):
        return model.predict(observations, action_masks=get_action_masks(env))
    return model.predict(observations)


def _decide_with_memory(model: RecurrentPPO, observations: Any) -> tuple[Array, Any]:
    """`predict` would leave the critic's state behind, which the model needs if it learns again in mid-episode."""
    model.policy.set_training_mode(False)
    starts = torch.tensor(model._last_episode_starts, dtype=torch.float32, device=model.device)
    drawn, _, _, memory = model.policy(obs_as_tensor(observations, model.device), model._last_lstm_states, starts)
    actions, space = drawn.cpu().numpy(), model.action_space
    return np.clip(actions, space.low, space.high) if isinstance(space, spaces.Box) else actions, memory


def _note_place(model: BaseAlgorithm, observations: Any, episode_starts: Array) -> None:
    model._last_obs, model._last_episode_starts = observations, episode_starts
    if (normaliser := model.get_vec_normalize_env()) is not None:
        model._last_original_obs = normaliser.get_original_obs()


@contextmanager
def _statistics_fixed(env: VecEnv) -> Iterator[None]:
    paused = []
    try:
        while isinstance(env, VecEnvWrapper):
            if isinstance(env, VecNormalize) and env.training:
                paused.append(env)
                env.training = False
            env = env.venv
        yield
    finally:
        for normaliser in paused:
            normaliser.training = True
