"""Small models whose choices depend on what they see, and the check that an agent plays as its model does."""

import pickle
import random

import numpy as np
import torch
from sb3_contrib import ARS, MaskablePPO
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from rlgym_sb3 import load_agent, save_agent


def lively(env, algorithm=PPO, policy="MlpPolicy", seed=0, policy_kwargs=None, **settings):
    if issubclass(algorithm, OffPolicyAlgorithm):
        settings = {"buffer_size": 1000, **settings}
    elif algorithm not in (A2C, ARS):
        settings = {"n_steps": 32, "batch_size": 32, **settings}
    layers = {} if policy == "LinearPolicy" else {"net_arch": [16]}
    model = algorithm(policy, env, seed=seed, device="cpu", policy_kwargs=layers | (policy_kwargs or {}), **settings)
    with torch.no_grad():
        for weight in model.policy.parameters():
            weight.normal_(0, 0.3)
    if normalizer := model.get_vec_normalize_env():
        normalizer.training = True
        model.env.reset()
        model.action_space.seed(seed)
        for _ in range(20):
            model.env.step(np.array([model.action_space.sample() for _ in range(model.n_envs)]))
        normalizer.training = False
    return model


def always(model, action):
    with torch.no_grad():
        model.policy.action_net.bias[action] = 1000
    return model


def reloaded(model, folder, **loading):
    save_agent(model, folder)
    return load_agent(folder, **{"deterministic": True, **loading})


def assert_plays_as(bot, model, env=None, steps=35):
    """The model plays one match of `envs.soccar` behind its wrappers. The bot, shown the states, drives every car."""
    env = env or model.env
    observations, memory, starts, seen = env.reset(), None, np.ones(env.num_envs, bool), set()
    for _ in range(steps):
        if starts.any():
            bot.reset()
        [state] = env.get_attr("state", 0)
        masks = {"action_masks": np.stack(env.env_method("action_masks"))} if isinstance(model, MaskablePPO) else {}
        actions, memory = model.predict(observations, memory, starts, deterministic=True, **masks)
        observations, _, starts, _ = env.step(actions)
        for agent, expected in env.env_method("last_controls", indices=0)[0].items():
            controls = [bot(agent, state) for _ in range(len(expected) // bot.tick_skip)]
            np.testing.assert_allclose(np.repeat(controls, bot.tick_skip, axis=0), expected, atol=1e-4)
            seen.add(expected.tobytes())
    assert len(seen) > 2


def global_streams():
    return pickle.dumps((random.getstate(), np.random.get_state(legacy=False), torch.get_rng_state().numpy()))
