"""An env of any spaces, and stock and fast models that have played the same rollout in it."""

from copy import deepcopy
from functools import partial

import gymnasium
import numpy as np
import sb3_contrib
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import DummyVecEnv

import rlgym_sb3

NUMBERS = spaces.Box(-3, 3, (20,))
CHOICE = spaces.Discrete(18)
ROWS, STEPS = 4, 24
SMALL = {"n_steps": STEPS, "batch_size": 40, "n_epochs": 2, "ent_coef": 0.05, "learning_rate": 3e-3, "device": "cpu"}
TRUNK = {"net_arch": {"shared": [32, 24], "pi": [16], "vf": [24, 16]}, "layer_norm": True}
RESIDUAL = {"net_arch": {"shared": [16, 16], "pi": [16], "vf": [24]}, "residual": True}
ATTENTION = {"attention": {"width": 16, "heads": 2, "layers": 2}, "entities": {"start": 3, "count": 4, "width": 4}}
OURS_ALONE = ("micro_batch_size", "n_rollouts", "precision", "critic_learning_rate", "critic_max_grad_norm")
OURS_ALONE += ("advantage_filter",)


class Noise(gymnasium.Env):
    """Its episodes terminate, time out, or do both at once. The reward depends on the action."""

    def __init__(self, observation_space, action_space, seed):
        self.observation_space, self.action_space = deepcopy(observation_space), action_space
        self.observation_space.seed(seed)
        self.random = np.random.default_rng(seed)

    def reset(self, *, seed=None, options=None):
        return self._observe(), {}

    def step(self, action):
        if isinstance(self.action_space, spaces.Box):
            assert self.action_space.contains(action)
        reward = float(np.cos(np.sum(action)) + self.random.normal())
        return self._observe(), reward, self.random.random() < 0.15, self.random.random() < 0.3, {}

    def action_masks(self):
        return self.masks

    def _observe(self):
        if not isinstance(space := self.action_space, spaces.Box):
            sizes = space.nvec if isinstance(space, spaces.MultiDiscrete) else [space.n]
            sizes = [2] * space.n if isinstance(space, spaces.MultiBinary) else sizes
            self.masks = np.concatenate([self.random.permutation(size) <= self.random.integers(size) for size in sizes])
        return self.observation_space.sample()


def noise(observations=NUMBERS, actions=CHOICE, seeds=range(ROWS)):
    return DummyVecEnv([partial(Noise, observations, actions, seed) for seed in seeds])


def build(model_class, env=None, policy="MlpPolicy", **settings):
    design = {"net_arch": [32, 16], **settings.pop("policy_kwargs", {})}
    model = model_class(policy, env or noise(), policy_kwargs=design, **{"seed": 0, **SMALL, **settings})
    model.set_logger(Logger(None, []))
    return model


def collect(model):
    """As `learn` does, up to the update."""
    _, callback = model._setup_learn(10 * ROWS * STEPS, reset_num_timesteps=False)
    assert model.collect_rollouts(model.env, callback, model.rollout_buffer, model.n_steps)
    model._update_current_progress_remaining(model.num_timesteps, model._total_timesteps)
    return model


def update(model):
    """Returns what it logs."""
    np.random.seed(1)
    model.train()
    return dict(model.logger.name_to_value)


def pair(observations=NUMBERS, actions=CHOICE, is_masked=False, **settings):
    """Ours and SB3's, with the same weights and the same env."""
    stocks = {key: value for key, value in settings.items() if key not in OURS_ALONE}
    classes = (rlgym_sb3.MaskablePPO, sb3_contrib.MaskablePPO) if is_masked else (rlgym_sb3.PPO, stable_baselines3.PPO)
    return build(classes[0], noise(observations, actions), **settings), build(
        classes[1], noise(observations, actions), **stocks
    )


def collect_alike(ours, stock):
    """SB3's model takes the actions that ours drew, and computes all else by itself."""
    drawn = iter(collect(ours).rollout_buffer.actions.copy())
    space, policy = stock.action_space, stock.policy

    def forward(observations, **masks):
        actions = torch.as_tensor(next(drawn), device=stock.device).reshape(-1, *space.shape)
        actions = actions.float() if isinstance(space, spaces.Box | spaces.MultiBinary) else actions.long()
        if masks:
            masks = {"action_masks": torch.as_tensor(masks["action_masks"], device=stock.device)}
        values, log_probs, _ = policy.evaluate_actions(observations, actions, **masks)
        return actions, values, log_probs

    policy.forward = forward
    collect(stock)
    del policy.forward


def weights(model, prefix=""):
    named = model.policy.named_parameters()
    return torch.cat([own.detach().flatten().cpu() for name, own in named if name.startswith(prefix)]).numpy()
