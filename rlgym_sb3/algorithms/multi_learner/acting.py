"""Lets a model play its rows without learning.

Its place in the episodes is kept in the attributes that `learn()` uses, so either can take over from the other.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any, NoReturn

import numpy as np
import torch
from sb3_contrib import RecurrentPPO
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecNormalize

from rlgym_sb3.agents.policy.module import PolicyModule, lstm_states_in, memory_of
from rlgym_sb3.agents.policy.preprocessing import Memory
from rlgym_sb3.backends.buffers import Array


def act_until_cancelled(model: BaseAlgorithm, env: VecEnv) -> NoReturn:
    model.policy.set_training_mode(False)
    policy = PolicyModule(model.policy)
    rng = np.random.default_rng(int(torch.randint(2**62, ())))  # It follows the model's seed.
    with _statistics_fixed(env):
        if model._last_obs is None:
            _note_place(model, env.reset(), np.ones(env.num_envs, bool))
        while True:
            actions, memory = _decide(model, policy, env, rng)
            observations, _, dones, _ = env.step(actions)
            # Only now, since the last decision of a run is never played.
            _note_place(model, observations, dones)
            if isinstance(model, RecurrentPPO):
                model._last_lstm_states = lstm_states_in(memory)


@torch.no_grad()
def _decide(model: Any, policy: PolicyModule, env: VecEnv, rng: np.random.Generator) -> tuple[Array, Memory]:
    """The actions, drawn as in training, and the next memory."""
    if not hasattr(getattr(model.policy, "actor", model.policy), "action_dist"):
        return model.predict(model._last_obs)[0], {}  # Any exploration, such as DQN's, is the algorithm's.
    masks, memory, starts = get_action_masks(env) if policy.is_masked else None, {}, None
    if isinstance(model, RecurrentPPO):
        memory = memory_of(*chain(*model._last_lstm_states))
        starts = policy.as_tensors(np.asarray(model._last_episode_starts))
    # The critic's memory is kept up too, as the model may learn again in mid-episode.
    output = policy.decide(model._last_obs, masks, memory, rng, starts, with_value=policy.is_recurrent)
    return output.action.cpu().numpy(), output.memory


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
