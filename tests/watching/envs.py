import gymnasium
import numpy as np

from examples.quickstart_env import build_env
from tests.agents.envs import ExtraObs


def with_own_observation():
    env = build_env()
    env.obs_builder = ExtraObs(lambda *_: [1])
    return env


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
