"""A goal in a task that has no `goal` end."""

import numpy as np
import pytest
from rlgym.rocket_league.reward_functions import CombinedReward
from stable_baselines3 import PPO

from examples.quickstart_env import build_env
from rlgym_sb3 import Task
from rlgym_sb3.envs.agent_capture import agent_of
from rlgym_sb3.tasks import rewards
from tests.playing import IDLE, same_action

pytestmark = pytest.mark.usefixtures("short_probe")

STEPS = 30


def about_to_score(state):
    state.ball.position, state.ball.linear_velocity = (0, 4700, 200), (0, 2000, 0)
    state.cars.boost_amount = 0


def ball_travel(state):
    distance = np.linalg.norm(state.ball.position - state.previous.ball.position, axis=-1)
    return np.broadcast_to(distance[:, None], state.cars.team_num.shape)


def steps_so_far(state):
    steps = state.memory("steps", shared=True)
    steps += 1
    return steps


def travel_as_a_feature(state):
    return ball_travel(state)[..., None]


TASK = Task(
    starts=about_to_score,
    observation=travel_as_a_feature,
    rewards=["goal", "concede", "boost_pickup", ball_travel, steps_so_far],
    ends={"timeout": STEPS / 15},
    hitbox=["plank", "merc"],
    mutators={"gravity": 0.5},
)


@pytest.mark.parametrize("source", [TASK, TASK.to_rlgym], ids=["native", "twins"])
def test_it_is_paid_and_counted_once_and_the_episode_goes_on_from_a_kickoff(make, source):
    env = make(source, 1, n_workers=0, seed=0)
    env.reset()
    states, terms, seen, ends = [], [], [], []
    for _ in range(STEPS):
        observations, _, dones, _ = env.step(same_action(env, IDLE))
        states += env.get_attr("state", 0)
        terms.append(env.reward_terms())
        seen.append(observations[0, 0])
        ends.append(dones[0])
    paid = {label: np.array([own[label] for own in terms]) for label in terms[0]}
    [goal] = np.flatnonzero([state.goal_scored for state in states])
    assert paid["goal"][goal].tolist() == paid["goal"].sum(axis=0).tolist() == [1, -1]
    assert paid["concede"].sum(axis=0).tolist() == [0, 1]
    assert env.game_totals().goals == 1
    assert ends == [False] * (STEPS - 1) + [True]

    before, after = states[goal : goal + 2]
    assert (*after.ball.position[:2], after.tick_count - before.tick_count, after.config.gravity) == (0, 0, 8, 0.5)
    assert [car.hitbox_type for car in after.cars.values()] == [car.hitbox_type for car in before.cars.values()]
    assert [car.boost_amount for car in after.cars.values()] == pytest.approx([33.3] * 2)
    assert not paid["boost_pickup"].any()
    assert paid["ball_travel"][goal + 1 :].max() == max(seen[goal + 1 :]) == 0
    assert paid["steps_so_far"][:, 0].tolist() == list(range(1, STEPS + 1))


@pytest.mark.parametrize("source", [TASK, TASK.to_rlgym], ids=["native", "twins"])
def test_it_counts_once_against_an_opponent(make, source):
    env = make(source, 1, n_workers=0, seed=0, opponents=["idle"])
    env.reset()
    *_, [info] = [env.step(same_action(env, IDLE))[3] for _ in range(STEPS)]
    assert info["goal_difference"] == info["reward_terms"]["goal"] == 1


def test_an_agents_hook_does_not_take_the_kickoff_for_motion(make):
    env = make(TASK, 1, n_workers=0, seed=0)
    components = agent_of(PPO("MlpPolicy", env, n_steps=32)).training_spec.game.components
    in_play, match = components.in_play((1, 1), 1, np.random.default_rng(0)), np.zeros(1, int)
    observations = env.reset()
    for _ in range(10):
        own = in_play.observe(match, env._origin.cars.records([0]), np.ones((1, 2), bool))
        np.testing.assert_array_equal(own, observations)
        observations = env.step(same_action(env, IDLE))[0]
    assert env.game_totals().goals == 1


def test_a_twin_pays_it_once_in_an_env_that_leaves_the_ball_in_the_net():
    env = build_env()
    env.reward_fn, env.termination_cond = CombinedReward(rewards.Goal().to_rlgym()), None
    for _ in range(2):
        env.reset()
        env.state.ball.position[1], env.state.ball.linear_velocity[1] = 5100, 500
        env.set_state(env.state)
        paid = [env.step(dict.fromkeys(env.agents, np.array([IDLE])))[1]["blue-0"] for _ in range(STEPS)]
        assert (sum(paid), env.state.goal_scored) == (1, True)
