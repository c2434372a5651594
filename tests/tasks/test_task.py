import numpy as np
import pytest

from rlgym_sb3 import Task
from rlgym_sb3.tasks.registry import TASKS
from rlgym_sb3.tasks.task import REWARDS, STARTS
from tests.playing import chase, record


@pytest.mark.parametrize(
    ("task_id", "cars", "features"),
    [
        ("Quickstart1v1-v0", 2, 92),
        ("Quickstart2v2-v0", 4, 132),
        ("Soccar1v1-v0", 2, 123),
        ("Soccar2v2-v0", 4, 175),
        ("Soccar3v3-v0", 6, 227),
    ],
)
def test_registered_tasks_play(make, task_id, cars, features):
    env = make(task_id, 2, seed=0)
    assert record(env, 20).shape == (21, 2 * cars, features + 2)
    assert env.get_attr("task", 0) == [TASKS[task_id]]


@pytest.mark.parametrize("reward", REWARDS)
def test_every_reward_is_earned_in_play_and_stays_in_range(make, reward):
    env = make(Task(rewards={reward: 2}, starts=dict.fromkeys(STARTS, 1)), 8, seed=0)
    observations, rng, earned = env.reset(), np.random.default_rng(0), []
    for _ in range(600):
        observations, rewards, *_ = env.step(chase(observations, rng))
        earned.append(rewards)
    assert 0.1 < np.abs(earned).max() <= 2.02


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rewards": {"tuoch": 1}}, "rewards: unknown reward 'tuoch'. Did you mean 'touch'?"),
        ({"rewards": {"goal": float("nan")}}, "rewards.goal: .* not nan"),
        ({"starts": {"kickof": 1}}, "Did you mean 'kickoff'?"),
        ({"starts": {"kickoff": 0}}, "at least one start"),
        ({"starts": {"kickoff": -1}}, "starts.kickoff"),
        ({"team_size": 6}, "team_size: .* 5, not 6"),
        ({"tick_skip": 0}, "tick_skip"),
        ({"timeout": -1}, "timeout"),
        ({"teamsize": 2}, "unknown key 'teamsize'. Did you mean 'team_size'?"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        Task(**settings)
