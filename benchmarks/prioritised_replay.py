"""What prioritised replay adds to a DQN update, with a million transitions in the buffer. Its steps are updates."""

import argparse
import time
from functools import partial
from typing import Any

import gymnasium
import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import DummyVecEnv

from benchmarks.measuring import Target, judge, median_ratio, take_turns
from benchmarks.plain_loop import N_ACTIONS
from rlgym_sb3.algorithms.q_learning.algorithm import DQN
from rlgym_sb3.algorithms.q_learning.replay_buffers import PrioritisedReplayBuffer

_TRANSITIONS = 1_000_000
_ROWS = 250
_FEATURES = 97
_UPDATES_A_TURN = 10
_BATCHES_AND_WIDTHS = [(256, 256), (32, 64)]
_STOCK, _PRIORITISED = "stock DQN", "prioritised"


class DrillSpaces(gymnasium.Env[Any, Any]):
    """Never played: the buffers are filled directly."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (_FEATURES,), np.float32)
    action_space = gymnasium.spaces.Discrete(N_ACTIONS)


def with_full_buffer(algorithm: type[stable_baselines3.DQN], width: int, **settings: Any) -> stable_baselines3.DQN:
    env, network = DummyVecEnv([DrillSpaces] * _ROWS), {"net_arch": [width, width]}
    model = algorithm(
        "MlpPolicy", env, buffer_size=_TRANSITIONS, policy_kwargs=network, seed=0, device="cpu", **settings
    )
    model.set_logger(Logger(None, []))
    buffer, rng = model.replay_buffer, np.random.default_rng(0)
    assert buffer is not None
    while not buffer.full:
        before, after = rng.random((2, _ROWS, _FEATURES), np.float32)
        actions, rewards = rng.integers(N_ACTIONS, size=_ROWS), rng.normal(size=_ROWS)
        buffer.add(before, after, actions, rewards, rng.random(_ROWS) < 0.01, [{}] * _ROWS)
    if isinstance(buffer, PrioritisedReplayBuffer):
        buffer.priorities.update(np.arange(_TRANSITIONS), rng.exponential(size=_TRANSITIONS))
    return model


def update_speed(model: stable_baselines3.DQN, batch_size: int) -> float:
    start = time.perf_counter()
    model.train(_UPDATES_A_TURN, batch_size)
    return _UPDATES_A_TURN / (time.perf_counter() - start)


def added_time(batch_size: int, width: int, rounds: int) -> Target:
    sizes = f"batch {batch_size}, {width}x{width}"
    print(sizes)
    models = {
        _STOCK: with_full_buffer(stable_baselines3.DQN, width),
        "uniform": with_full_buffer(DQN, width),
        _PRIORITISED: with_full_buffer(DQN, width, prioritized_replay=True),
    }
    speeds = take_turns({name: partial(update_speed, model, batch_size) for name, model in models.items()}, rounds)
    added = median_ratio(speeds[_STOCK], speeds[_PRIORITISED]) - 1
    return Target(f"share added to a stock update, {sizes}", added, "<", 0.15)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--threads", type=int, default=1, help="torch's")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    judge(*(added_time(batch_size, width, options.rounds) for batch_size, width in _BATCHES_AND_WIDTHS))


if __name__ == "__main__":
    main()
