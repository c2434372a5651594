"""Stock PPO on the reference job: on Quickstart1v1-v0, and on an env that costs nothing."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import cache, partial
from multiprocessing import get_context
from typing import Any

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from benchmarks.measuring import Target, judge, learning_speed, median_ratio, take_turns
from rlgym_sb3 import RLGymVecEnv

ROLLOUT_STEPS = 32_768


class FreeEnv(VecEnv):
    """Hands back the same real observations for ever."""

    def __init__(self, model_env: VecEnv) -> None:
        self._observations = np.asarray(model_env.reset())
        self._infos: list[dict[str, Any]] = [{} for _ in range(model_env.num_envs)]
        super().__init__(model_env.num_envs, model_env.observation_space, model_env.action_space)

    def reset(self) -> Any:
        return self._observations

    def step_wait(self) -> VecEnvStepReturn:
        return self._observations, np.zeros(self.num_envs, np.float32), np.zeros(self.num_envs, bool), self._infos

    def _nothing(self, *args: Any, **kwargs: Any) -> Any:
        return [None] * self.num_envs

    step_async = close = get_attr = set_attr = env_method = env_is_wrapped = _nothing


@cache
def reference_model(n_matches: int, is_free: bool) -> PPO:
    env: VecEnv = RLGymVecEnv("Quickstart1v1-v0", n_matches)
    if is_free:
        with closing(env):
            env = FreeEnv(env)
    return PPO(
        "MlpPolicy",
        env,
        n_steps=ROLLOUT_STEPS // env.num_envs,
        batch_size=8192,
        n_epochs=1,
        policy_kwargs={"net_arch": [256, 256, 256], "activation_fn": torch.nn.ReLU},
        seed=0,
        device="cpu",
    )


def training_speed(n_matches: int, is_free: bool) -> float:
    return learning_speed(reference_model(n_matches, is_free), ROLLOUT_STEPS)


def speed_in(process: ProcessPoolExecutor, n_matches: int, is_free: bool) -> float:
    return process.submit(training_speed, n_matches, is_free).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--matches", type=int, nargs="+", default=[128, 256, 512], help="each side takes its best")
    parser.add_argument("--rounds", type=int, default=31)
    arguments = parser.parse_args()

    # A process each, because an open RLGymVecEnv changes how torch's threads wait, and must not slow its rival.
    with ProcessPoolExecutor(1, get_context("spawn")) as ours, ProcessPoolExecutor(1, get_context("spawn")) as rival:
        contenders = {}
        for n_matches in arguments.matches:
            contenders[f"free env, {2 * n_matches} rows"] = partial(speed_in, rival, n_matches, is_free=True)
            contenders[f"Quickstart1v1-v0, {2 * n_matches} rows"] = partial(speed_in, ours, n_matches, is_free=False)
        speeds = list(take_turns(contenders, arguments.rounds).values())
    free, real = (max(side, key=lambda own: float(np.median(own))) for side in (speeds[0::2], speeds[1::2]))
    judge(Target("Quickstart1v1-v0 / free env", median_ratio(real, free), ">=", 0.7))


if __name__ == "__main__":
    main()
