"""What `train` costs beside a bare script with the same settings. Both build their env, learn, and save."""

import argparse
import tempfile
import time
from contextlib import closing
from pathlib import Path

from stable_baselines3.common.vec_env import VecNormalize
from torch import nn

from benchmarks.measuring import Target, judge, median_ratio, take_turns
from rlgym_sb3 import PPO, RLGymVecEnv
from rlgym_sb3.train import train

STEPS = 8 * 32_768
TASK = "Soccar1v1-v0"
SETTINGS = """default:
  {n_envs: 256, n_steps: 64, batch_size: 2048, n_epochs: 2, learning_rate: lin_1e-3, ent_coef: 0.01,
   normalize: {norm_obs: false}, policy_kwargs: {net_arch: [128, 128], activation_fn: ReLU}}
"""


def bare_speed(folder: str) -> float:
    start = time.perf_counter()
    with closing(VecNormalize(RLGymVecEnv(TASK, 256), norm_obs=False)) as env:
        model = PPO(
            "MlpPolicy",
            env,
            lambda remaining: 1e-3 * remaining,
            n_steps=64,
            batch_size=2048,
            n_epochs=2,
            ent_coef=0.01,
            policy_kwargs={"net_arch": [128, 128], "activation_fn": nn.ReLU},
            seed=0,
            device="cpu",
        )
        model.learn(STEPS).save(Path(folder, "model"))
    return STEPS / (time.perf_counter() - start)


def harness_speed(folder: str) -> float:
    (conf_file := Path(folder, "ppo.yml")).write_text(SETTINGS, "utf-8")
    start = time.perf_counter()
    train(
        "ppo",
        TASK,
        conf_file=conf_file,
        n_timesteps=STEPS,
        seed=0,
        log_folder=folder,
        device="cpu",
        eval_freq=0,
        verbose=0,
    )
    return STEPS / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        contenders = {"bare script": lambda: bare_speed(folder), "train": lambda: harness_speed(folder)}
        bare, harness = take_turns(contenders, rounds).values()
    judge(Target("the harness's added time, as a share of the script's", median_ratio(bare, harness) - 1, "<", 0.05))


if __name__ == "__main__":
    main()
