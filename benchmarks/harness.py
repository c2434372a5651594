"""What `train` costs beside a bare script with the same settings. Both build their env, learn, and save."""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

from stable_baselines3 import SAC
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecNormalize
from torch import nn

from benchmarks.measuring import Target, judge, median_ratio, take_turns
from rlgym_sb3 import PPO, RLGymVecEnv, load_task
from rlgym_sb3.train import train

NETWORK = {"net_arch": [128, 128], "activation_fn": nn.ReLU}
STEPS = {"ppo": 8 * 32_768, "sac": 32_000}
ENVS = {"ppo": "Soccar1v1-v0", "sac": "Shoot-v0"}
SOCCAR = """default:
  {n_envs: 256, n_steps: 64, batch_size: 2048, n_epochs: 2, learning_rate: lin_1e-3, ent_coef: 0.01,
   normalize: {norm_obs: false}, policy_kwargs: {net_arch: [128, 128], activation_fn: ReLU}}
"""


def bare_model(algo: str) -> BaseAlgorithm:
    """With the settings that `train` is given: `SOCCAR`, or sac's shipped entry."""
    if algo == "ppo":
        return PPO(
            "MlpPolicy",
            VecNormalize(RLGymVecEnv(ENVS[algo], 256), norm_obs=False),
            lambda remaining: 1e-3 * remaining,
            n_steps=64,
            batch_size=2048,
            n_epochs=2,
            ent_coef=0.01,
            policy_kwargs=dict(NETWORK),
            seed=0,
            device="cpu",
        )
    return SAC(
        "MlpPolicy",
        RLGymVecEnv(load_task(ENVS[algo]).replace(action="continuous"), 64),
        1e-3,
        buffer_size=300_000,
        learning_starts=10_000,
        batch_size=512,
        tau=0.01,
        gamma=0.97,
        gradient_steps=2,
        n_steps=3,
        ent_coef="auto_0.05",
        policy_kwargs=dict(NETWORK),
        seed=0,
        device="cpu",
    )


def bare_speed(algo: str, folder: str) -> float:
    start = time.perf_counter()
    model = bare_model(algo).learn(STEPS[algo])
    model.save(Path(folder, "model"))
    assert model.env is not None
    model.env.close()
    return STEPS[algo] / (time.perf_counter() - start)


def harness_speed(algo: str, folder: str) -> float:
    (conf_file := Path(folder, "ppo.yml")).write_text(SOCCAR, "utf-8")
    own: dict[str, Any] = {"conf_file": conf_file} if algo == "ppo" else {}
    start = time.perf_counter()
    train(
        algo,
        ENVS[algo],
        n_timesteps=STEPS[algo],
        seed=0,
        log_folder=folder,
        device="cpu",
        eval_freq=0,
        verbose=0,
        **own,
    )
    return STEPS[algo] / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algo", choices=list(STEPS), default="ppo")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        contenders = {
            "bare script": lambda: bare_speed(arguments.algo, folder),
            "train": lambda: harness_speed(arguments.algo, folder),
        }
        bare, harness = take_turns(contenders, arguments.rounds).values()
    judge(Target("the harness's added time, as a share of the script's", median_ratio(bare, harness) - 1, "<", 0.05))


if __name__ == "__main__":
    main()
