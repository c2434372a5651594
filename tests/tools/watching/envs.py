import gymnasium
import numpy as np
from rlgym.rocket_league.reward_functions import CombinedReward, TouchReward

from examples.quickstart_env import build_env
from rlgym_sb3 import Task
from tests.agents.envs import ExtraObs


def with_own_observation():
    env = build_env()
    env.obs_builder = ExtraObs(lambda *_: [1])
    return env


class Spirit(TouchReward):
    def get_rewards(self, agents, state, is_terminated, is_truncated, shared_info):
        return dict.fromkeys(agents, shared_info["spirit"] * len(agents))


def with_spirit(team_size):
    env = build_env(team_size)
    env.reward_fn = CombinedReward(Spirit())
    return env


def constant(state):
    return np.full(state.cars.boost_amount.shape, 0.25)


HOOKED_DRILL = Task(team_size="1v0", rewards=[constant], ends={"timeout": 0.2})


class Lamp(gymnasium.Env):
    """Gets brighter at each of its five steps."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012
    observation_space, action_space = gymnasium.spaces.Box(0, 5, (1,)), gymnasium.spaces.Discrete(2)

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        return np.full(1, self.steps, np.float32), 1.0, self.steps == 5, False, {}

    def render(self):
        return np.full((48, 64, 3), 50 * self.steps, np.uint8)


gymnasium.register("Lamp-v0", Lamp)
