"""Small models, on envs that cost next to nothing."""

import gymnasium
import numpy as np
import sb3_contrib
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from rlgym_sb3.algorithms.q_learning.algorithm import DQN, QRDQN

STOCK = {DQN: stable_baselines3.DQN, QRDQN: sb3_contrib.QRDQN}
ACTIONS = 5


class Noise(gymnasium.Env):
    """No two transitions are alike, and episodes end both ways."""

    action_space = spaces.Discrete(ACTIONS)

    def __init__(self, as_dict):
        box = spaces.Box(-9, 9, (3,), np.float32)
        self.observation_space = spaces.Dict(place=box, side=spaces.Discrete(2)) if as_dict else box

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        terminated, truncated = self.np_random.random(2) < 0.12
        return self.observation_space.sample(), self.np_random.normal(0, 2), terminated, truncated, {}


def small(algorithm, env=None, *, rows=4, as_dict=False, normalised=False, **settings):
    env = env or DummyVecEnv([lambda: Noise(as_dict)] * rows)
    network = {"net_arch": [16]} | ({"n_quantiles": 7} if issubclass(algorithm, sb3_contrib.QRDQN) else {})
    defaults = {"buffer_size": 20 * rows, "learning_starts": 0, "policy_kwargs": network, "seed": 0, "device": "cpu"}
    policy = "MultiInputPolicy" if as_dict else "MlpPolicy"
    if normalised:
        env = VecNormalize(env, norm_obs_keys=["place"] if as_dict else None)
    return algorithm(policy, env, **defaults | settings)


def filled(algorithm, steps=120, **settings):
    """Has collected, past the ring's end by default, and not yet learnt. Its two networks differ."""
    model = small(algorithm, gradient_steps=0, train_freq=1, **settings).learn(steps)
    with torch.no_grad():
        for parameter in model.policy.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    return model


def parameters(model):
    return torch.nn.utils.parameters_to_vector(model.policy.parameters()).detach()


def gradient(model):
    return torch.cat([each.grad.flatten() for each in model.policy.parameters() if each.grad is not None])
