"""Small models, and ways to watch them."""

from copy import deepcopy

import numpy as np
import torch
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnvWrapper

from rlgym_sb3 import split_env

AGENTS = {"a": ["a"], "b": ["b"]}


def ppo(env, algorithm=PPO, policy="MlpPolicy", **settings):
    small = {"n_steps": 8, "batch_size": 8, "n_epochs": 1, "policy_kwargs": {"net_arch": [8]}, "seed": 0}
    return algorithm(policy, env, device="cpu", **small | settings)


def dqn(env, algorithm=DQN, policy="MlpPolicy", **settings):
    small = {"buffer_size": 2000, "learning_starts": 8, "batch_size": 8, "policy_kwargs": {"net_arch": [8]}, "seed": 0}
    return algorithm(policy, env, device="cpu", **small | settings)


def ppo_and_dqn(env):
    views = split_env(env, agents=AGENTS)
    return {"a": ppo(views["a"]), "b": dqn(views["b"])}


def weights_of(model):
    return torch.nn.utils.parameters_to_vector(model.policy.parameters()).detach().numpy().copy()


class Tape(VecEnvWrapper):
    """Keeps all that has passed through it since the last reset."""

    resets = 0

    def reset(self):
        self.resets += 1
        self.observations, self.actions, self.rewards, self.dones, self.infos = [self.venv.reset()], [], [], [], []
        return deepcopy(self.observations[0])

    def step_async(self, actions):
        self._pending = np.array(actions)
        self.venv.step_async(actions)

    def step_wait(self):
        result = self.venv.step_wait()
        self.actions.append(self._pending)
        for kept, part in zip((self.observations, self.rewards, self.dones, self.infos), result, strict=True):
            kept.append(deepcopy(part))
        return result


class AtStep(BaseCallback):
    """Calls `event(self)` at one step, and stops the training if that returns False."""

    endings = 0

    def __init__(self, step=None, event=None):
        super().__init__()
        self.step, self.event = step, event

    def _on_step(self):
        return self.n_calls != self.step or self.event(self) is not False

    def _on_training_end(self):
        self.endings += 1
