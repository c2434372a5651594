"""A user's envs, as they were written for the first release."""

import numpy as np
from rlgym.api import ObsBuilder

from rlgym_sb3 import BatchState, Task, load_task
from rlgym_sb3.drop_ins import DefaultObs, RocketSimEngine
from rlgym_sb3.hooks.bodies import Bodies, Cars


class Height(ObsBuilder):
    """Beside it, the twins are no longer those of a task, and are stored as objects."""

    def get_obs_space(self, agent):
        return "real", 1

    def reset(self, agents, initial_state, shared_info):
        pass

    def build_obs(self, agents, state, shared_info):
        return {agent: state.ball.position[2:] / 1000 for agent in agents}


def distance_between(cars: Cars, earlier: Bodies) -> np.ndarray:
    return np.linalg.norm(cars.position - earlier.position, axis=-1) / 10_000


def travel(state: BatchState) -> np.ndarray:
    """How far each car has gone in this episode."""
    distance = state.memory("distance")
    distance += distance_between(state.cars, state.previous.cars)
    return (distance + state.memory("head_start", 0.5, shared=True))[..., None]


class Gravity:
    """A hook that holds on to the state that it saw last."""

    def __call__(self, state: BatchState) -> np.ndarray:
        self.last = state
        return state.mirrored.cars.position[..., :1] * state.config.gravity[:, None, None] / 4000


def with_twins():
    observation = [{"compact": {"others": 0, "symmetric": True}}, {"relative": {"padding": 0}}, travel]
    env = Task(observation=observation, action="multi_discrete").to_rlgym(RocketSimEngine())
    env.obs_builder.builders += (DefaultObs(zero_padding=1), Height())
    return env


def with_a_kept_state():
    env = Task(observation=[travel, Gravity()], action="continuous").to_rlgym(RocketSimEngine())
    env.obs_builder.builders += (Height(),)
    return env


def with_a_task():
    env = Task(observation=load_task("TouchBall-v0").observation).to_rlgym(RocketSimEngine())
    env.obs_builder.locked = (number for number in ())  # It cannot be pickled, so an agent keeps this function.
    return env


def with_a_hook():
    return Task(observation=travel, action="continuous").to_rlgym(RocketSimEngine())
