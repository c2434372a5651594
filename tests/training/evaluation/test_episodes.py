import gymnasium
import numpy as np
import pytest
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack

from rlgym_sb3 import Task
from rlgym_sb3.envs.agent_capture import agent_of
from rlgym_sb3.evaluate import evaluate
from rlgym_sb3.training.evaluation import episodes
from rlgym_sb3.training.evaluation.episodes import observe_episodes
from tests.agents.models import lively, reloaded

pytestmark = pytest.mark.usefixtures("short_probe")


class Lottery(gymnasium.Env):
    """Half of its episodes succeed at once, and the others fail after 20 steps."""

    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps_left = self.length = self.np_random.choice([1, 20])
        return 0, {}

    def step(self, action):
        self.steps_left -= 1
        return 0, 1.0, not self.steps_left, False, {"is_success": self.length == 1}


class Pictures(gymnasium.Env):
    """It pays the action, so its return tells what the policy chose."""

    observation_space, action_space = gymnasium.spaces.Box(0, 255, (36, 37, 3), np.uint8), gymnasium.spaces.Discrete(50)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        picture = self.np_random.integers(256, size=(36, 37, 3), dtype=np.uint8)
        return picture, float(action), self.np_random.random() < 0.3, False, {}


def play(model, env, count, seed=0):
    return observe_episodes(agent_of(model).policy, env, count, np.random.default_rng(seed))


@pytest.mark.parametrize("count", [3, 16, 24])
def test_exactly_that_many_are_counted_and_short_ones_are_not_favoured(count):
    env = DummyVecEnv([Lottery] * 16)
    model = lively(env)
    rounds = [play(model, env, count, seed) for seed in range(300 // count)]
    assert {len(played.returns) for played in rounds} == {count}
    assert np.mean([played.success_rate for played in rounds]) == pytest.approx(0.5, abs=0.1)
    assert all(played.returns == played.lengths == [1 if won else 20 for won in played.successes] for played in rounds)


def test_the_return_is_a_monitors_where_there_is_one():
    env = DummyVecEnv([lambda: gymnasium.wrappers.TransformReward(Monitor(Lottery()), lambda reward: 0)])
    played = play(lively(env), env, 6)
    assert played.returns == played.lengths


@pytest.mark.parametrize(
    ("build", "policy"), [(lambda: gymnasium.make("CartPole-v1"), "MlpPolicy"), (Pictures, "CnnPolicy")]
)
def test_a_saved_agents_returns_equal_those_of_sb3s_evaluation_behind_the_wrappers(tmp_path, build, policy):
    env = DummyVecEnv([lambda: Monitor(build())])
    model = lively(VecFrameStack(env, 3), policy=policy)
    played = observe_episodes(reloaded(model, tmp_path).policy, env, 8, np.random.default_rng(0))
    env.seed(int(np.random.default_rng(0).integers(2**31)))
    assert played.returns == evaluate_policy(model, model.env, 8, return_episode_rewards=True)[0]
    assert played.success_rate is None


@pytest.mark.parametrize("physics", ["rust", "rlgym"])
def test_a_drill_tells_bots_apart_in_either_physics(physics):
    idle, chaser = evaluate("idle", "chaser", env="TouchBall-v0", duels=6, physics=physics)["results"]
    assert (idle["episodes"], idle["success_rate"], idle["mean_length"]) == (6, 0, 120)
    assert chaser["success_rate"] > 0.6
    assert chaser["mean_return"] > 6 > idle["mean_return"]


def test_a_task_without_a_timeout_is_given_one():
    drill = Task(team_size="1v0", ends="goal", tick_skip=120, success="touch")
    report = evaluate("idle", env=drill, duels=2)
    assert (report["mean_length"], report["success_rate"]) == (300, 0)
    assert evaluate("idle", env=drill.replace(ends={"timeout": 400}), duels=1)["mean_length"] == 400


def test_any_other_episode_without_an_end_is_cut_off_and_has_failed(monkeypatch):
    class Quiet(Lottery):
        def step(self, action):
            *rest, info = super().step(action)
            return *rest, info if rest[2] else {}

    monkeypatch.setattr(episodes, "_LONGEST_EPISODE", 10)
    env = DummyVecEnv([Quiet] * 4)
    played = play(lively(env), env, 100)
    assert played.lengths.count(10) == played.successes.count(False) == 4
    assert played.lengths.count(1) == played.successes.count(True) == len(played.lengths) - 4


def test_every_team_size_of_a_drill_has_its_episodes():
    def cars(state):
        return np.full(state.cars.team_num.shape, state.cars.team_num.shape[1])

    drill = Task(team_size=["2v0", "3v0"], rewards=[cars], ends={"timeout": 0.01})
    assert evaluate("idle", env=drill, duels=20)["mean_return"] == pytest.approx((2 * 2 + 3 * 3) / 5)
