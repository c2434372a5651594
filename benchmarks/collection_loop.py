"""What PPO's collection adds to the env: with an actor that only waits, as a GPU would, and with a tiny network."""

import argparse
import gc
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from stable_baselines3.common.policies import ActorCriticPolicy

from benchmarks.collection import bare_speed
from benchmarks.measuring import Target, collection_speed, judge, median_ratio, play_randomly, take_turns
from benchmarks.plain_loop import N_ACTIONS
from benchmarks.rivals.envs import build_env
from benchmarks.rivals.jobs import JOBS
from rlgym_sb3 import PPO, RLGymVecEnv
from rlgym_sb3.algorithms.ppo.forward import ChunkedForward
from rlgym_sb3.backends.native.backend import NativeBackend
from rlgym_sb3.common.processes import ONE_THREAD
from rlgym_sb3.tools.cli.running import ALLOCATIONS_A_COLLECTION
from rlgym_sb3.train import train
from rlgym_sb3.training import trainer
from rlgym_sb3.training.sb3_loop import collect_rollout, prepare_to_learn, start_callback

TASK, MATCHES, STEPS_A_ROW = "Soccar1v1-v0", 2048, 32
# Until then, the matches' episodes are too young to end as often as they do in a training.
STEPS_TO_AGE = 300
PHYSICS_AND_NETWORKS = (NativeBackend, "finish_step"), (ChunkedForward, "act"), (ActorCriticPolicy, "predict_values")


class WaitingPolicy(ActorCriticPolicy):
    """Acts at random, after a sleep."""

    seconds_a_row = 0.0

    def forward(self, obs: torch.Tensor, deterministic: bool = False) -> tuple[torch.Tensor, ...]:  # type: ignore[override]
        time.sleep(self.seconds_a_row * len(obs))
        return torch.randint(N_ACTIONS, (len(obs),)), torch.zeros(len(obs), 1), torch.zeros(len(obs))


def waiting_collection(env: RLGymVecEnv, n_steps: int, n_groups: int, alone: list[float]) -> Callable[[], float]:
    """:param alone: Its last entry is the speed of the physics, and so sets the length of the actor's sleep."""
    model: Any = PPO(
        WaitingPolicy, env, n_steps=n_steps, n_groups=n_groups, device="cpu", policy_kwargs={"net_arch": []}
    )
    start_callback(callback := prepare_to_learn(model, 2**62, []))

    def speed() -> float:
        model.policy.seconds_a_row, start = 1 / alone[-1], time.perf_counter()
        collect_rollout(model, callback)
        return n_steps * env.num_envs / (time.perf_counter() - start)

    return speed


def noting(speeds: list[float], measure: Callable[[], float]) -> float:
    speeds.append(measure())
    return speeds[-1]


def with_a_waiting_actor(rounds: int) -> list[Target]:
    alone: list[float] = []
    with RLGymVecEnv(TASK, MATCHES, seed=0) as env:
        contenders: dict[str, Callable[[], float]] = {
            "the task alone": partial(noting, alone, partial(collection_speed, env, 0.7, np.random.default_rng(0))),
            "a waiting actor, 2 groups": waiting_collection(env, STEPS_A_ROW, 2, alone),
            "a waiting actor, 1 group": waiting_collection(env, STEPS_A_ROW // 2, 1, alone),
        }
        task, two, one = take_turns(contenders, rounds).values()
    print(f"{'a waiting actor, 1 group / the task alone':<62} {median_ratio(one, task):>8.3f}")
    return [Target("a waiting actor, 2 groups / the task alone", median_ratio(two, task), ">=", 0.85)]


def with_slow_resets(rounds: int, n_matches: int, n_groups: int) -> list[Target]:
    job, alone = JOBS["heavy"], list[float]()
    with ExitStack() as stack:
        env = stack.enter_context(RLGymVecEnv(partial(build_env, job), n_matches, seed=0))
        command = [sys.executable, "-m", "benchmarks.bare_process", str(n_matches // env.n_workers), "heavy"]
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        bare = [
            stack.enter_context(subprocess.Popen(command, env=os.environ | ONE_THREAD, **pipes))
            for _ in range(env.n_workers)
        ]
        n_steps = job.rollout // env.num_envs

        for _ in range(3):  # The matches' first steps are slow.
            bare_speed(bare, 0)

        def mean_speed() -> float:
            """The sleep follows the mean so far, since one turn has too few resets to tell it."""
            speeds.append(bare_speed(bare, 4))
            alone.append(statistics.fmean(speeds))
            return speeds[-1]

        speeds: list[float] = []
        contenders: dict[str, Callable[[], float]] = {
            f"{len(bare)} bare processes with slow resets": mean_speed,
            f"a waiting actor, {n_groups} groups": waiting_collection(env, n_steps, n_groups, alone),
        }
        processes, ours = take_turns(contenders, rounds).values()
    ratio = statistics.harmonic_mean(ours) / statistics.fmean(processes)
    return [Target("slow resets and a waiting actor / bare processes", ratio, ">=", 0.85)]


@contextmanager
def between_rollouts(function: Callable[[Any, Any], None]) -> Iterator[None]:
    """`train` calls it with the model and its callbacks, in place of its first rollout."""

    def instead(model: Any, callback: Any, log_interval: int | None) -> bool:
        function(model, callback)
        return False

    with patch.object(trainer, "collect_rollout", instead):
        yield


@contextmanager
def python_thread_time(seconds_a_step: list[float], steps: int) -> Iterator[None]:
    """Notes the processor time of this thread, less that in which it plays matches or runs the policy."""
    start = time.thread_time()

    def left_out(function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any) -> Any:
            nonlocal start
            before = time.thread_time()
            result = function(*arguments)
            start += time.thread_time() - before
            return result

        return timed

    with ExitStack() as stack:
        for owner, name in PHYSICS_AND_NETWORKS:
            stack.enter_context(patch.object(owner, name, left_out(getattr(owner, name))))
        yield
    seconds_a_step.append((time.thread_time() - start) / steps)


def in_train(rounds: int, n_matches: int, n_groups: int | None) -> list[Target]:
    """With all of `train`'s wrappers and callbacks. The env alone has the same matches, and random actions."""
    targets = []

    def measure(model: Any, callback: Any) -> None:
        env, rng = model.env.unwrapped, np.random.default_rng(0)
        rest: list[float] = []

        def collection() -> float:
            start, steps = time.perf_counter(), model.n_steps * env.num_envs
            with python_thread_time(rest, steps):
                collect_rollout(model, callback)
                model.dump_logs(1)
            return steps / (time.perf_counter() - start)  # type: ignore[no-any-return]

        for _ in range(STEPS_TO_AGE // model.n_steps):
            collection()
        with RLGymVecEnv(TASK, MATCHES // 2, n_workers=1, seed=0) as one_core:
            one_core.reset()
            play_randomly(one_core, STEPS_TO_AGE * one_core.num_envs, rng)
            contenders: dict[str, Callable[[], float]] = {
                "the task alone": partial(collection_speed, env, 0.8, rng),
                "train's collection": collection,
                "the task alone, on one core": partial(collection_speed, one_core, 0.3, rng),
            }
            alone, ours, on_one_core = take_turns(contenders, rounds).values()
        print(
            f"{'microseconds a step outside physics and networks':<62} {1e6 * statistics.median(rest[-rounds:]):>8.3f}"
        )
        share = median_ratio(rest[-rounds:], [1 / speed for speed in on_one_core])
        targets.append(Target("train's collection / the task alone", median_ratio(ours, alone), ">=", 0.95))
        targets.append(Target("time outside physics and networks / physics on one core", share, "<=", 0.02))

    settings = {"n_envs": n_matches, "n_steps": STEPS_A_ROW, "stages": [], "n_groups": n_groups, "eval_freq": 0}
    with tempfile.TemporaryDirectory() as folder, between_rollouts(measure):
        tiny = {"policy_kwargs": {"net_arch": [16], "activation_fn": "ReLU"}}
        train("ppo", TASK, seed=0, log_folder=Path(folder), hyperparams=settings | tiny, device="cpu", verbose=0)
    return targets


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["waiting", "train", "slow-resets"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--matches", type=int, default=MATCHES, help="for the part train")
    parser.add_argument("--groups", type=int, help="for the part train. By default, train's")
    parser.add_argument("--slow-matches", type=int, default=1024)
    parser.add_argument("--slow-groups", type=int, default=8)
    options = parser.parse_args()
    gc.set_threshold(ALLOCATIONS_A_COLLECTION)  # as the command line does
    measures = {
        "waiting": partial(with_a_waiting_actor, options.rounds),
        "train": partial(in_train, options.rounds, options.matches, options.groups),
        "slow-resets": partial(with_slow_resets, options.rounds, options.slow_matches, options.slow_groups),
    }
    judge(*(target for part in options.parts for target in measures[part]()))


if __name__ == "__main__":
    main()
