"""A short, eventful game on either back end, and bots that show what they were shown. It imports no torch."""

from functools import partial

import numpy as np

from rlgym_sb3 import Task
from rlgym_sb3.drop_ins import RocketSimEngine
from rlgym_sb3.tasks import starts

EPISODE_STEPS = 15


def scramble(state):
    """Every car slides into a ball that may be rolling into either goal."""
    n_matches, n_cars = state.cars.team_num.shape
    side = state.rng.integers(-1, 2, n_matches)[:, None]
    state.ball.position = side * (0, 4700, 0) + (0, 0, 93.15)
    state.ball.linear_velocity = side * (0, 900, 0) + (1, 0, 0)
    angles = 2 * np.pi * np.arange(n_cars) / n_cars + state.rng.uniform(-0.2, 0.2, (n_matches, n_cars))
    ways = np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=-1)
    gaps = state.rng.uniform(170, 260, (n_matches, n_cars, 1))
    state.cars.position = state.ball.position[:, None] + gaps * ways - (0, 0, 76)
    state.cars.linear_velocity = state.ball.linear_velocity[:, None] - 700 * ways


SCRAMBLE = Task(starts=starts.Hook(scramble, base="kickoff"), ends=["goal", {"timeout": 1}])


def in_rust_physics(task):
    return task.to_rlgym(RocketSimEngine())


def on(back_end, task):
    """The first argument of RLGymVecEnv. Both have the same physics, which repeats exactly."""
    return task if back_end == "native" else partial(in_rust_physics, task)


class Fidget:
    """Its controls depend on the state, on its calls in this episode, and on every touch that it has been shown."""

    def __init__(self, tick_skip=8):
        self.tick_skip = tick_skip
        self.calls = self.touches = None

    def reset(self):
        self.calls = self.touches = 0

    def __call__(self, agent, state):
        self.calls += 1
        self.touches += sum(car.ball_touches for car in state.cars.values())
        steer = np.sin(self.calls + self.touches + state.tick_count + int(state.cars[agent].physics.position[0] / 50))
        return [1, steer, 0, steer, 0, self.calls % 7 == 6, self.touches % 2, 0]
