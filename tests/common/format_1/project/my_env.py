"""A user's env, as it was written for the first release."""

import numpy as np
from rlgym.api import ObsBuilder, SharedInfoProvider

from rlgym_sb3 import Task
from rlgym_sb3.drop_ins import RocketSimEngine


class StepCounter(SharedInfoProvider):
    def create(self, shared_info):
        return {"steps": 0}

    def set_state(self, agents, state, shared_info):
        return shared_info

    def step(self, agents, state, shared_info):
        return {"steps": shared_info["steps"] + 1}


class OffsetObs(ObsBuilder):
    def get_obs_space(self, agent):
        return "real", 4

    def reset(self, agents, initial_state, shared_info):
        pass

    def build_obs(self, agents, state, shared_info):
        offsets = {agent: state.ball.position - state.cars[agent].physics.position for agent in agents}
        return {agent: np.append(offsets[agent] * shared_info["scale"], shared_info["steps"] % 3) for agent in agents}


def with_a_provider():
    env = Task().to_rlgym(RocketSimEngine())
    env.obs_builder, env.shared_info_provider = OffsetObs(), StepCounter()
    env.shared_info = env.shared_info_provider.create({})
    return env
