import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3 import PPO
from stable_baselines3.common import env_checker
from stable_baselines3.common.env_util import make_vec_env

from rlgym_sb3.common.errors import UsageError
from tests.tasks.test_registry import DRILLS, steer_at_the_ball


@pytest.mark.filterwarnings("ignore:.*observation space m.* value is -?infinity")
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("action", ["lookup", "multi_discrete", "continuous"])
@pytest.mark.parametrize("drill", DRILLS)
def test_the_checkers_pass(drill, action):
    with gymnasium.make(drill, action=action) as env:
        check_env(env.unwrapped)
        env_checker.check_env(env.unwrapped)
        assert env.unwrapped.task.action.label() == action


def test_it_plays_the_episode_that_the_vec_env_does(make):
    env, vec_env = gymnasium.make("Shoot-v0"), make("Shoot-v0", 1, seed=4)
    observation, _ = env.reset(seed=4)
    np.testing.assert_array_equal(vec_env.reset(), [observation])
    done = False
    while not done:
        np.testing.assert_array_equal(vec_env.action_masks(), [env.get_wrapper_attr("action_masks")()])
        actions = steer_at_the_ball(observation[None])
        observation, reward, terminated, truncated, info = env.step(actions[0])
        [expected], [paid], [done], [vec_info] = vec_env.step(actions)
        np.testing.assert_array_equal(observation, vec_info.get("terminal_observation", expected))
        assert (reward, terminated or truncated) == (paid, done)
    assert (info["is_success"], truncated) == (vec_info["is_success"], vec_info["TimeLimit.truncated"])
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)


def test_mistakes_are_refused():
    with pytest.raises(UsageError, match="one car"):
        gymnasium.make("Shoot-v0", team_size=1)
    env = gymnasium.make("Shoot-v0").unwrapped
    env.reset()
    with pytest.raises(ValueError, match="out of range"):
        env.step(90)


def test_gymnasium_can_import_the_package_itself():
    code = "import gymnasium; print(gymnasium.make('rlgym_sb3:Save-v0').reset()[0].shape)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "(97,)\n"


@pytest.mark.filterwarnings("ignore:.*render_mode")
def test_sb3_takes_a_drills_id():
    assert PPO("MlpPolicy", "Shoot-v0", n_steps=64).learn(64).num_timesteps == 64
    assert make_vec_env("Shoot-v0", 2).reset().shape == (2, 97)
