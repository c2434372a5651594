"""The reference job with GigaLearn's example network and masks, against a plain MLP with as many multiply-adds."""

import argparse
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from stable_baselines3.common.vec_env import VecEnv

from benchmarks.measuring import Target, judge, learning_speed, median_ratio, take_turns
from benchmarks.reference_job import ROLLOUT_STEPS
from rlgym_sb3 import PPO, MaskablePPO, RLGymVecEnv

GIGALEARN = {"net_arch": {"shared": [256] * 2, "pi": [256] * 3, "vf": [256] * 3}, "layer_norm": True}


def model_of(model_class: Any, env: VecEnv, network: dict[str, Any]) -> Any:
    settings = {"n_steps": ROLLOUT_STEPS // env.num_envs, "batch_size": 8192, "n_epochs": 1, "seed": 0, "device": "cpu"}
    return model_class("MlpPolicy", env, policy_kwargs=network | {"activation_fn": torch.nn.ReLU}, **settings)


def multiply_adds(model: Any) -> int:
    """Of one observation's way through the actor and the critic."""
    return sum(layer.weight.numel() for layer in model.policy.modules() if isinstance(layer, torch.nn.Linear))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--matches", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    with ExitStack() as stack:
        envs = [stack.enter_context(RLGymVecEnv("Quickstart1v1-v0", arguments.matches)) for _ in range(2)]
        models = {
            "GigaLearn's network": model_of(MaskablePPO, envs[0], GIGALEARN),
            "plain MLP": model_of(PPO, envs[1], {"net_arch": {"pi": [256] * 4, "vf": [256] * 4 + [160]}}),
        }
        contenders = {
            f"{name}, {multiply_adds(model):,} multiply-adds": partial(learning_speed, model, ROLLOUT_STEPS)
            for name, model in models.items()
        }
        speeds = take_turns(contenders, arguments.rounds)
    judge(Target("GigaLearn's network / plain MLP", median_ratio(*speeds.values()), ">=", 0.85))


if __name__ == "__main__":
    main()
