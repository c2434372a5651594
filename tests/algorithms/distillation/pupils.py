"""Models to teach and to be taught by."""

import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO

from rlgym_sb3 import Task
from rlgym_sb3.algorithms.distillation.distill import distill

SHORT = Task(observation="relative", starts="random", ends=[{"timeout": 0.4}], rewards={"speed_to_ball": 1})


def new_model(env, algo=PPO, seed=0, policy="MlpPolicy", device="cpu", layers=(32,), **settings):
    kwargs = {"net_arch": list(layers)}
    if algo is RecurrentPPO:
        policy, kwargs["lstm_hidden_size"] = "MlpLstmPolicy", 16
    return algo(policy, env, seed=seed, device=device, policy_kwargs=kwargs, **settings)


def opinionated(model):
    """A new policy is all but uniform, and so alike whatever it sees."""
    with torch.no_grad():
        model.policy.action_net.weight *= 300
    return model


def reports_of(teacher, model, n_steps):
    reports = []
    distill(teacher, model, n_steps, lambda progress: reports.append(progress) or True)
    return reports
