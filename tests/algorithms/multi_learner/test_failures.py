import signal
import time
import traceback
from functools import partial

import numpy as np
import pytest
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.vec_env import VecMonitor, VecNormalize

from rlgym_sb3 import MatchError, learn_together, split_env
from rlgym_sb3.common.errors import UsageError
from tests.algorithms.multi_learner.games import random_walk
from tests.algorithms.multi_learner.models import AGENTS, AtStep, dqn, ppo, ppo_and_dqn
from tests.toys import walk_env

pytestmark = pytest.mark.timeout(60)
FOR_EVER = 10**9


@pytest.fixture
def env(make):
    return make(random_walk, 2, n_workers=0)


@pytest.fixture
def models(env):
    return ppo_and_dqn(env)


def assert_usable(env, models):
    env.reset()
    env.step(np.zeros(env.num_envs, int))
    learn_together(models, 16)
    assert [model.num_timesteps for model in models.values()] == [16, 16]


@pytest.mark.parametrize("name", ["a", "b"])
@pytest.mark.parametrize("place", ["_setup_learn", "train", "callback"])
def test_an_error_in_one_model_reaches_the_caller_as_it_was(env, models, monkeypatch, name, place):
    error = KeyError("mine")

    def break_down(*arguments, **settings):
        raise error

    if place != "callback":
        monkeypatch.setattr(models[name], place, break_down)
    with pytest.raises(KeyError) as caught:
        learn_together(models, FOR_EVER, callbacks={name: AtStep(3, break_down) if place == "callback" else None})
    assert caught.value is error
    assert {"learn", "break_down"} <= {frame.name for frame in traceback.extract_tb(error.__traceback__)}
    assert error.__notes__ == [f"This came from the model {name!r} ({type(models[name]).__name__}) in learn_together."]
    monkeypatch.undo()
    assert_usable(env, models)


def test_a_callbacks_exit_is_not_lost(models):
    def leave(callback):
        raise SystemExit(3)

    with pytest.raises(SystemExit, match="3"):
        learn_together(models, FOR_EVER, callbacks={"b": AtStep(2, leave)})


def test_a_bad_action_is_blamed_on_its_model(models, monkeypatch):
    monkeypatch.setattr(models["b"], "predict", lambda observations: (np.array([0, 7]), None))
    with pytest.raises(ValueError, match=r"action 7 of row 1 \(match 1\)") as caught:
        learn_together(models, FOR_EVER, frozen=["b"])
    assert "'b' (DQN)" in caught.value.__notes__[0]


def test_a_fault_in_a_match_stops_everyone(make, n_workers):
    def build():
        paid = iter([*[1.0] * 20, np.nan])
        return walk_env(reward=lambda agent, state: next(paid, 1.0))

    env = make(build, 2, n_workers=n_workers)
    views = split_env(env, agents=AGENTS)
    models = {"a": ppo(views["a"]), "b": dqn(VecNormalize(views["b"]))}
    with pytest.raises(MatchError, match="reward of agent 'a'"):
        learn_together(models, FOR_EVER, frozen=["b"])
    assert models["b"].env.training
    env.reset()
    env.step(np.zeros(4, int))


@pytest.mark.parametrize(("name", "steps"), [("a", [10, 8]), ("b", [10, 10])])
def test_a_callback_that_returns_false_ends_everyones_training(env, models, name, steps):
    callbacks = {"a": AtStep(), "b": AtStep(), name: AtStep(5, lambda callback: False)}
    learn_together(models, FOR_EVER, callbacks=callbacks)
    assert [model.num_timesteps for model in models.values()] == steps
    assert [callback.endings for callback in callbacks.values()] == [1, 1]
    assert_usable(env, models)


def test_ctrl_c_reaches_a_model_in_the_middle_of_its_training(env, models, monkeypatch):
    def train_for_long():
        signal.raise_signal(signal.SIGINT)
        for _ in range(2000):
            time.sleep(0.01)
        finished.append(True)

    finished = []
    monkeypatch.setattr(models["a"], "train", train_for_long)
    with pytest.raises(KeyboardInterrupt):
        learn_together(models, FOR_EVER)
    assert not finished
    monkeypatch.undo()
    assert_usable(env, models)


def test_ctrl_c_in_the_middle_of_a_step(make):
    def reward(agent, state):
        if state.time == 3:
            signal.raise_signal(signal.SIGINT)
        return 0.0

    env = make(partial(walk_env, reward=reward), 2, n_workers=0)
    with pytest.raises(KeyboardInterrupt):
        learn_together(ppo_and_dqn(env), FOR_EVER)
    env.reset()
    env.step(np.zeros(4, int))


def test_a_view_does_not_step_alone(env, models):
    for _ in range(2):
        with pytest.raises(UsageError, match=r"'a' cannot step alone.*learn_together"):
            models["a"].learn(8)
        assert_usable(env, models)


@pytest.mark.parametrize(
    ("meddle", "message"),
    [
        (lambda env, models: models["a"].env.reset(), "'a' cannot be reset while the models are playing"),
        (lambda env, models: models["b"].env.reset(), "Only 'b' can step or reset the view 'b'"),
        (lambda env, models: models["b"].env.step(np.zeros(2, int)), "Only 'b' can step or reset the view 'b'"),
        (lambda env, models: env.reset(), "The env was reset while the models were playing"),
        (lambda env, models: learn_together(models, 8), "already running"),
    ],
)
def test_a_callback_cannot_move_the_matches(env, models, meddle, message):
    with pytest.raises(UsageError, match=message) as caught:
        learn_together(models, FOR_EVER, callbacks={"a": AtStep(3, lambda callback: meddle(env, models))})
    assert "'a' (PPO)" in caught.value.__notes__[0]
    assert_usable(env, models)


def test_an_evaluation_on_an_env_of_its_own_is_welcome(make, models):
    separate = VecMonitor(make(partial(walk_env, reward=lambda agent, state: 1.0), 1, n_workers=0))
    evaluation = EvalCallback(separate, eval_freq=4, n_eval_episodes=2, verbose=0)
    with pytest.warns(UserWarning, match="not of the same type"):
        learn_together(models, 16, callbacks={"b": evaluation})
    assert evaluation.last_mean_reward == 5
