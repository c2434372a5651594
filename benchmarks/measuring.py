"""What the benchmarks share: taking turns, and judging a figure against its target."""

import operator
import shlex
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from benchmarks.plain_loop import N_ACTIONS

if TYPE_CHECKING:  # A benchmark that weighs other processes must not share torch's pages with them.
    from stable_baselines3.common.base_class import BaseAlgorithm
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.vec_env import VecEnv

_RELATIONS = {">=": operator.ge, "<=": operator.le, "<": operator.lt, ">": operator.gt}


class Target(NamedTuple):
    name: str
    figure: float
    relation: str
    bound: float


def play_randomly(env: "VecEnv", steps: int, rng: np.random.Generator) -> None:
    for _ in range(-(-steps // env.num_envs)):
        env.step(rng.integers(N_ACTIONS, size=env.num_envs))


def collection_speed(env: "VecEnv", seconds: float, rng: np.random.Generator) -> float:
    """Steps a second with random actions, over at least one step of the env."""
    steps, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds or not steps:
        play_randomly(env, env.num_envs, rng)
        steps += env.num_envs
    return steps / elapsed


def learning_speed(model: "BaseAlgorithm", steps: int, callback: "BaseCallback | None" = None) -> float:
    """Steps a second, learning included, over this many more steps. They must be whole rollouts."""
    start = time.perf_counter()
    model.learn(steps, callback, reset_num_timesteps=False)
    return steps / (time.perf_counter() - start)


def take_turns(contenders: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    """Each contender's steps a second in each round, after one round to warm up.

    They alternate, so that a machine whose speed drifts treats them alike.
    """
    turns = [{name: measure() for name, measure in contenders.items()} for _ in range(rounds + 1)][1:]
    speeds = {name: [turn[name] for turn in turns] for name in contenders}
    for name, own in speeds.items():
        print(f"{name:<44} {statistics.median(own):>9,.0f} steps/s  ({min(own):,.0f} to {max(own):,.0f})")
    return speeds


def median_ratio(numerators: list[float], denominators: list[float]) -> float:
    return statistics.median(a / b for a, b in zip(numerators, denominators, strict=True))


def judge(*targets: Target) -> None:
    """Print each verdict, and exit with status 1 if a target was missed."""
    verdicts = [_RELATIONS[target.relation](target.figure, target.bound) for target in targets]
    for (name, figure, relation, bound), is_met in zip(targets, verdicts, strict=True):
        print(f"{name:<62} {figure:>8.3f}  target {relation} {bound:g}: {'met' if is_met else 'MISSED'}")
    sys.exit(0 if all(verdicts) else 1)


def run_for(command: list[str], seconds: float) -> None:
    """At the limit it is stopped as by Ctrl-C."""
    with subprocess.Popen(command) as process:
        try:
            process.wait(seconds)
        except subprocess.TimeoutExpired:
            process.send_signal(signal.SIGINT)
    if process.returncode != 0:
        sys.exit(f"{shlex.join(command)} failed with status {process.returncode}.")
