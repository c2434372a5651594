"""Whether rlgym_sb3.PPO learns as much from each step as stock PPO: their success on a drill, over the same seeds."""

import argparse
import math
import statistics
from collections.abc import Callable
from functools import partial

import stable_baselines3
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecNormalize

from benchmarks.measuring import Target, judge
from rlgym_sb3 import PPO, RLGymVecEnv
from rlgym_sb3.algorithms.ppo.precision import has_bfloat16

ROWS, STEPS_A_ROLLOUT, ROLLOUTS = 512, 16_384, 32
STRETCHES = 4
STOCK, OURS = "stock PPO", "rlgym_sb3.PPO"


class Successes(BaseCallback):
    """Of the training's own episodes, in each stretch of it."""

    def __init__(self) -> None:
        super().__init__()
        self.episodes: list[list[bool]] = [[] for _ in range(STRETCHES)]

    def _on_step(self) -> bool:
        stretch = (self.num_timesteps - 1) * STRETCHES // (STEPS_A_ROLLOUT * ROLLOUTS)
        self.episodes[stretch] += [self.locals["infos"][row]["is_success"] for row in self.locals["dones"].nonzero()[0]]
        return True


def curve(learner: Callable[..., stable_baselines3.PPO], seed: int) -> list[float]:
    successes = Successes()
    with RLGymVecEnv("TouchBall-v0", ROWS, seed=seed) as env:
        learner(
            "MlpPolicy",
            VecNormalize(env, norm_obs=False, gamma=0.98),
            learning_rate=1e-3,
            n_steps=STEPS_A_ROLLOUT // ROWS,
            batch_size=1024,
            n_epochs=3,
            gamma=0.98,
            ent_coef=0.01,
            policy_kwargs={"net_arch": [128, 128], "activation_fn": torch.nn.ReLU},
            seed=seed,
            device="cpu",
        ).learn(STEPS_A_ROLLOUT * ROLLOUTS, successes)
    return [statistics.fmean(own) for own in successes.episodes]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = range(parser.parse_args().seeds)
    if len(seeds) < 2:
        parser.error("the spread between seeds needs two or more")
    learners: dict[str, Callable[..., stable_baselines3.PPO]] = {STOCK: stable_baselines3.PPO, OURS: PPO}
    if has_bfloat16(torch.device("cpu")):
        learners[f"{OURS}, bfloat16"] = partial(PPO, precision="bfloat16")
    means: dict[str, list[float]] = {name: [] for name in learners}
    for seed in seeds:
        for name, learner in learners.items():
            rates = curve(learner, seed)
            means[name].append(statistics.fmean(rates))
            print(f"{name:<24} seed {seed}: success by quarter", *(f"{own:.3f}" for own in rates), flush=True)
    targets = []
    for name, own in means.items():
        print(f"{name:<24} mean {statistics.fmean(own):.3f} ({min(own):.3f} to {max(own):.3f})")
        if name != STOCK:
            error = math.sqrt((statistics.variance(own) + statistics.variance(means[STOCK])) / len(seeds))
            gain = statistics.fmean(own) - statistics.fmean(means[STOCK])
            targets.append(Target(f"{name} less stock, in standard errors", gain / error, ">", -2))
    judge(*targets)


if __name__ == "__main__":
    main()
