"""An agent is made only behind wrappers whose work it brings along, or does not need."""

import threading

import numpy as np
import pytest
from stable_baselines3.common.vec_env import VecEnvWrapper, VecNormalize

from rlgym_sb3 import save_agent
from rlgym_sb3.common.errors import UsageError
from tests.agents.models import assert_plays_as, global_streams, lively, reloaded


class Shaping(VecEnvWrapper):
    steps = 0

    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        observations, rewards, dones, infos = self.venv.step_wait()
        self.steps += 1
        return observations, rewards + np.random.random(), dones, infos


class Halving(Shaping):
    def step_wait(self):
        observations, *rest = self.venv.step_wait()
        observations /= 2
        return observations, *rest


class Shifting(Shaping):
    def step_async(self, actions):
        self.venv.step_async((actions + 1) % 90)


class Squashing(VecNormalize):
    def normalize_obs(self, obs):
        return np.tanh(super().normalize_obs(obs))


def test_a_wrapper_of_rewards_is_not_needed(stock_env, tmp_path, recwarn):
    model = lively(Shaping(stock_env))
    before = global_streams()
    bot = reloaded(model, tmp_path)
    assert (global_streams(), model.env.steps, len(recwarn)) == (before, 0, 0)
    assert_plays_as(bot, model)


@pytest.mark.parametrize(
    ("wrapper", "what"), [(Halving, "observations"), (Shifting, "actions"), (Squashing, "observations")]
)
def test_a_wrapper_without_which_it_would_play_otherwise_is_refused(stock_env, tmp_path, wrapper, what):
    with pytest.raises(UsageError, match=f"{wrapper.__name__}, which changes {what}"):
        save_agent(lively(wrapper(stock_env)), tmp_path)


def test_a_wrapper_that_cannot_be_tried_is_named(stock_env, tmp_path):
    wrapper = Shaping(stock_env)
    wrapper.lock = threading.Lock()
    with pytest.warns(UserWarning, match="without the wrapper Shaping, which may change"):
        save_agent(lively(wrapper), tmp_path)
