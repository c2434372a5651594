"""The opponent "past", and the callback that feeds it."""

import dataclasses
from collections import Counter

import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.logger import KVWriter, Logger
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from rlgym_sb3 import OpponentsCallback, Task
from rlgym_sb3.agents.policy.frozen_policy import FrozenPolicy
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.envs.agent_capture import agent_of
from rlgym_sb3.envs.opponents.snapshot_pool import Snapshot
from rlgym_sb3.twins.actions import lookup_masks
from tests.agents.models import always, lively
from tests.envs.opponents.games import EPISODE_STEPS, SCRAMBLE, on
from tests.playing import IDLE, STRAIGHT_BOOST, record, same_action

pytestmark = pytest.mark.usefixtures("short_probe")

ENEMY_SPEED = slice(81, 83)


class KeptLog(KVWriter):
    def __init__(self, model):
        self.lines = []
        model.set_logger(Logger(None, [self]))

    def write(self, key_values, key_excluded, step=0):
        self.lines.append(dict(key_values))


def snapshot_that_always(make, action, task):
    return Snapshot(FrozenPolicy.of(always(lively(make(task, 1)), action)), action)


@pytest.mark.parametrize(
    ("algorithm", "policy", "settings"),
    [
        (MaskablePPO, "MlpPolicy", {}),
        (RecurrentPPO, "MlpLstmPolicy", {"policy_kwargs": {"lstm_hidden_size": 8}}),
        (DQN, "MlpPolicy", {}),
    ],
)
def test_a_snapshot_plays_as_a_frozen_agent_of_that_moment(make, back_end, algorithm, policy, settings):
    """Such an agent has its own components, and other tests compare it with its model."""
    masks = {} if back_end == "native" else {"action_masks": lookup_masks}
    model = lively(VecFrameStack(VecNormalize(make(SCRAMBLE, 2)), 2), algorithm, policy, **settings)
    agent = agent_of(model, deterministic=True)
    past, frozen = (
        make(on(back_end, SCRAMBLE), n_workers=0, seed=0, opponents=[other, None, other, other], **masks)
        for other in ("past", agent)
    )
    past._past.add(Snapshot(dataclasses.replace(FrozenPolicy.of(model), samples=False), 0), 1)
    played = record(frozen, 50)
    model.get_vec_normalize_env().obs_rms.mean += 5
    with torch.no_grad():
        for weight in model.policy.parameters():
            weight.neg_()
    np.testing.assert_allclose(record(past, 50), played, atol=1e-5)
    assert played[..., -1].sum() > 12


@pytest.mark.parametrize(
    ("algorithm", "action", "settings"),
    [
        (PPO, "lookup", {"n_steps": 8, "batch_size": 32, "n_epochs": 1}),
        (DQN, "lookup", {"learning_starts": 0, "buffer_size": 400, "batch_size": 8}),
        (SAC, "continuous", {"learning_starts": 0, "buffer_size": 400, "train_freq": 4, "batch_size": 8}),
    ],
)
def test_training_fills_a_bounded_pool_and_logs_the_score(make, back_end, algorithm, action, settings):
    env = make(on(back_end, SCRAMBLE.replace(action=action)), n_workers=0, seed=0, opponents=["past", "idle", None])
    model = algorithm("MlpPolicy", VecNormalize(env), seed=0, device="cpu", policy_kwargs={"net_arch": [8]}, **settings)
    log = KeptLog(model)
    model.learn(320, OpponentsCallback(snapshot_freq=64, pool_size=3), log_interval=1)
    pool = env._past.pool
    assert (len(pool), pool[-1].steps) == (3, 256)
    assert {held.steps for held in pool} <= {0, 64, 128, 192, 256}
    weights = {
        held.parameters_to_vector().tobytes() for held in (model.policy, *(held.policy.network for held in pool))
    }
    assert len(weights) == 4
    assert len({held.policy.statistics["0.mean."].tobytes() for held in pool}) == 3
    assert {"opponents/past", "opponents/idle", "past/snapshots"} <= {key for line in log.lines for key in line}


def test_the_logged_score_is_the_learners(make):
    def blue_scores(state):
        state.ball.position, state.ball.linear_velocity = (0, 5150, 200), (0, 2000, 0)

    task = Task(team_size="2v1", starts={blue_scores: {"base": "kickoff"}})
    model = lively(make(task, opponents=["idle", None]), n_steps=4, batch_size=20)
    log = KeptLog(model)
    model.learn(1, OpponentsCallback())
    assert log.lines[0]["opponents/idle"] == 1


def test_an_opponent_changes_only_between_episodes(make, back_end):
    task = Task(ends={"timeout": 1})
    env = make(on(back_end, task), 4, n_workers=0, opponents={"past": 1})
    env._past.add(snapshot_that_always(make, IDLE, task), 1)
    env.reset()
    env.step(same_action(env, IDLE))
    env._past.add(snapshot_that_always(make, STRAIGHT_BOOST, task), 1)
    speeds = [np.abs(env.step(same_action(env, IDLE))[0][:, ENEMY_SPEED]).max(axis=1) for _ in range(EPISODE_STEPS + 3)]
    assert np.max(speeds[: EPISODE_STEPS - 1]) < 0.01 < np.min(speeds[EPISODE_STEPS:])


def test_it_favours_the_snapshots_that_the_learner_cannot_beat_and_drops_the_others(make):
    def rolling_in(state):
        """Left alone, the ball rolls into orange's goal."""
        state.ball.position, state.ball.linear_velocity = (0, 4700, 93.15), (0, 700, 0)

    def orange_moves(state):
        """Which ends the episode in a draw."""
        return np.linalg.norm(state.cars.linear_velocity[:, -1, :2], axis=-1) > 300

    task = Task(team_size="2v1", starts={rolling_in: {"base": "kickoff"}}, ends=["goal", orange_moves])
    env = make(task, 8, seed=0, opponents={"past": 1})
    beaten, drawn = (snapshot_that_always(make, action, task) for action in (IDLE, STRAIGHT_BOOST))
    for snapshot in (drawn, beaten):
        env._past.add(snapshot, 2)
    env.reset()
    results = [info.get("goal_difference") for _ in range(400) for info in env.step(same_action(env, IDLE))[3][::2]]
    assert Counter(filter(lambda result: result is not None, results)) == {1: beaten.episodes, 0: drawn.episodes}
    assert beaten.score > 0.8 > drawn.score == 0.5
    assert drawn.episodes > 5 * beaten.episodes > 0
    env._past.add(newest := snapshot_that_always(make, 0, task), 2)
    assert env._past.pool == [drawn, newest]


def test_past_without_its_callback_says_so(make):
    model = lively(make(SCRAMBLE, 2, opponents={"past": 1}))
    with pytest.raises(UsageError, match=r"callback=OpponentsCallback\(\)"):
        model.learn(1)
    model.learn(1, OpponentsCallback())


def test_the_callback_checks_its_arguments_and_its_env():
    for name in ("snapshot_freq", "pool_size"):
        with pytest.raises(UsageError, match=name):
            OpponentsCallback(**{name: 0})
    with pytest.raises(UsageError, match="needs an RLGymVecEnv"):
        PPO("MlpPolicy", "CartPole-v1", device="cpu").learn(1, OpponentsCallback())
