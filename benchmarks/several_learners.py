"""What it costs to share the matches among several models, against one model on all rows."""

import argparse
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnv

from benchmarks.measuring import median_ratio, take_turns
from examples.quickstart_env import build_env
from rlgym_sb3 import RLGymVecEnv, learn_together, split_env

_STEPS_A_ROW = 64
_ALONE = "one model, with learn()"


def small_ppo(env: VecEnv) -> PPO:
    """Its batches are of one size whatever its rows, so every contender does the same work in all."""
    network = {"net_arch": [256, 256, 256], "activation_fn": torch.nn.ReLU}
    return PPO("MlpPolicy", env, n_steps=_STEPS_A_ROW, batch_size=1024, n_epochs=1, policy_kwargs=network, device="cpu")


def speed(rows: int, learn: Callable[..., object]) -> float:
    start = time.perf_counter()
    learn(reset_num_timesteps=False)
    return rows * _STEPS_A_ROW / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--matches", type=int, default=128)
    parser.add_argument("--workers", action="store_true", help="play the RLGym env in workers, not the task")
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    rows = 2 * options.matches
    with ExitStack() as envs:
        source = build_env if options.workers else "Quickstart1v1-v0"
        alone, whole, teams = (envs.enter_context(RLGymVecEnv(source, options.matches, seed=0)) for _ in range(3))
        splits = {
            "one model, on a view": split_env(whole, rows={"all": range(rows)}),
            "a model a team": split_env(teams),
        }
        contenders = {_ALONE: partial(speed, rows, partial(small_ppo(alone).learn, 1))}
        for name, views in splits.items():
            models = {group: small_ppo(view) for group, view in views.items()}
            contenders[name] = partial(speed, rows, partial(learn_together, models, 1))
        speeds = take_turns(contenders, options.rounds)
    for name in splits:
        print(f"{name:<44} {median_ratio(speeds[name], speeds[_ALONE]):>9.2f} of one model's speed")


if __name__ == "__main__":
    main()
