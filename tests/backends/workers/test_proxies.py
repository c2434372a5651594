"""A factory's result that passes RLGym's interface on to the env that it holds."""

from functools import partial

import numpy as np
import pytest
from rlgym.rocket_league.reward_functions import CombinedReward, GoalReward
from rlgym.rocket_league.state_mutators import MutatorSequence

from rlgym_sb3 import Task
from rlgym_sb3.backends.workers.published_info import build_with
from rlgym_sb3.twins.following import SetStateNotice


class Bonus:
    def __init__(self, env):
        self.env = env

    def __getattr__(self, name):
        return getattr(self.env, name)

    def step(self, actions):
        observations, rewards, *ends = self.env.step(actions)
        return observations, {agent: value + 1 for agent, value in rewards.items()}, *ends


class Copying(Bonus):
    def __init__(self, env):
        vars(self).update({name: value for name, value in vars(env).items() if name != "shared_info"}, env=env)


class Forgetting(SetStateNotice):
    def create(self, shared_info):
        return {}


class BallAsTold:
    def apply(self, state, shared_info):
        state.ball.position = np.float32([shared_info.get("reset_options", shared_info).get("x", 0), 0, 93])


class Seven(GoalReward):
    def get_rewards(self, agents, *_):
        return dict.fromkeys(agents, 7.0)


@pytest.fixture(params=[[Bonus], [Copying], [Copying, Bonus]], ids=["delegating", "copying", "nested"])
def build(request):
    def build():
        env = Task(team_size=1).to_rlgym()
        env.state_mutator, env.shared_info_provider = MutatorSequence(env.state_mutator, BallAsTold()), Forgetting()
        env.reward_fn = CombinedReward((GoalReward(), 1))
        for proxy in request.param:
            env = proxy(env)
        return env

    build.bonus = len(request.param)
    return build


def ball_x_after_reset(env):
    env.reset()
    return env.get_attr("state")[0].ball.position[0]


def test_published_values_and_reset_options_reach_the_env(make, build):
    env = make(partial(build_with, build, {"x": 300}), 1, n_workers=0)
    assert ball_x_after_reset(env) == pytest.approx(300)
    env.set_options({"x": 500})
    assert ball_x_after_reset(env) == pytest.approx(500)
    assert ball_x_after_reset(env) == pytest.approx(300)


def test_set_attr_and_opponents_reach_the_env_and_the_proxy_is_obeyed(make, build):
    env = make(build, 1, n_workers=0, opponents=["chaser"])
    env.set_attr("reward_fn", Seven())
    env.reset()
    for _ in range(10):
        assert env.step(np.array([8]))[1].tolist() == [7 + build.bonus]
    speeds = sorted(np.linalg.norm(car.physics.linear_velocity[:2]) for car in env.get_attr("state")[0].cars.values())
    assert speeds[0] < 5
    assert speeds[1] > 300
