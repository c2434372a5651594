"""What a fifth of the matches against "past" costs a training, with a pool that is full."""

import argparse
from contextlib import ExitStack
from functools import partial

from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecMonitor, VecNormalize
from torch import nn

from benchmarks.measuring import Target, judge, learning_speed, median_ratio, take_turns
from examples.quickstart_env import build_env
from rlgym_sb3 import OpponentsCallback, RLGymVecEnv
from rlgym_sb3.common.defaults import USUAL_POOL_SIZE

N_STEPS = 64


def model_for(env: RLGymVecEnv) -> PPO:
    return PPO(
        "MlpPolicy",
        VecNormalize(VecMonitor(env), norm_obs=False),
        n_steps=N_STEPS,
        batch_size=4 * env.num_envs,
        n_epochs=2,
        policy_kwargs={"net_arch": [128, 128], "activation_fn": nn.ReLU},
        seed=0,
        device="cpu",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=25)
    parser.add_argument("--workers", action="store_true", help="the quick-start env in 64 matches, in place of a task")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        contenders = {}
        for name, opponents in (("self-play", {}), ("20% against past", {"past": 0.2})):
            source, n_matches = (build_env, 64) if arguments.workers else ("Soccar1v1-v0", 256)
            env = stack.enter_context(RLGymVecEnv(source, n_matches, opponents=opponents, seed=0))
            # A snapshot before every rollout, which is far more often than is usual.
            callback = OpponentsCallback(snapshot_freq=1)
            contenders[name] = partial(learning_speed, model_for(env), env.num_envs * N_STEPS, callback)
            for _ in range(USUAL_POOL_SIZE):
                contenders[name]()
        alone, opposed = take_turns(contenders, arguments.rounds).values()
    judge(Target("rows' steps a second with past, against self-play", median_ratio(opposed, alone), ">=", 0.85))


if __name__ == "__main__":
    main()
