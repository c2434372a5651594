from functools import partial

import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from rlgym_sb3 import learn_together, split_env
from tests.algorithms.multi_learner.games import random_walk
from tests.algorithms.multi_learner.models import AGENTS, AtStep, Tape, dqn, ppo, weights_of
from tests.toys import walk_env


def test_a_frozen_model_plays_through_its_own_wrappers_and_does_not_change(make, tmp_path):
    trained = dqn(VecNormalize(VecFrameStack(make(random_walk, 3, n_workers=0), 2)), exploration_final_eps=0).learn(96)
    trained.save(tmp_path / "model")
    trained.get_vec_normalize_env().save(tmp_path / "statistics")

    whole = Tape(make(random_walk, 2, n_workers=0))
    views = split_env(whole, agents=AGENTS)
    normaliser = VecNormalize.load(tmp_path / "statistics", VecFrameStack(views["b"], 2))
    own = Tape(normaliser)
    models = {"a": ppo(views["a"]), "b": type(trained).load(tmp_path / "model", own, device="cpu")}
    learner_before, unused = weights_of(models["a"]), AtStep()
    learn_together(models, 64, frozen="b", callbacks={"b": unused})

    assert (weights_of(models["a"]) != learner_before).any()
    np.testing.assert_array_equal(weights_of(models["b"]), weights_of(trained))
    assert (models["b"].num_timesteps, models["b"].replay_buffer.pos, unused.n_calls) == (96, 0, 0)
    assert normaliser.obs_rms.count == trained.get_vec_normalize_env().obs_rms.count
    assert normaliser.training
    seen, frames = np.array(own.observations), np.array(whole.observations)[:, [1, 3]]
    earlier = np.concatenate([0 * frames[:1], frames[:-1] * ~np.array(whole.dones)[:, [1, 3], None]])
    np.testing.assert_allclose(seen, normaliser.normalize_obs(np.concatenate([earlier, frames], axis=-1)))
    choices = trained.predict(seen[:-1].reshape(-1, 4), deterministic=True)[0]
    assert len(set(choices)) > 1
    np.testing.assert_array_equal(np.array(whole.actions)[:, [1, 3]].ravel(), choices)


def test_a_model_that_has_finished_plays_on_unchanged(make):
    views = split_env(make(random_walk, 2, n_workers=0), agents=AGENTS)
    normaliser = VecNormalize(views["a"])
    tape = Tape(normaliser)
    models = {"a": ppo(tape), "b": dqn(views["b"])}
    early, weights = AtStep(), []
    late = AtStep(9, lambda callback: weights.append(weights_of(models["a"])))
    learn_together(models, {"a": 16, "b": 80}, callbacks={"a": early, "b": late})
    assert (models["a"].num_timesteps, models["b"].num_timesteps, len(tape.actions)) == (16, 80, 40)
    assert (early.n_calls, early.endings, late.endings) == (8, 1, 1)
    np.testing.assert_array_equal(weights_of(models["a"]), weights[0])
    assert round(normaliser.obs_rms.count) == 2 + 16


def test_learning_and_frozen_models_obey_their_own_rows_masks(make, n_workers):
    def only_one_choice(state, shared_info):
        return {agent: np.arange(3) == (state.time + (agent == "b")) % 3 for agent in state.positions}

    tape = Tape(make(walk_env, 2, n_workers=n_workers, action_masks=only_one_choice))
    views = split_env(tape, agents=AGENTS)
    learn_together({name: ppo(view, MaskablePPO) for name, view in views.items()}, 32, frozen=["b"])
    times = np.array(tape.observations)[:-1, :, 1]
    np.testing.assert_array_equal(tape.actions, (times + np.array([0, 1, 0, 1])) % 3)
    np.testing.assert_array_equal(views["b"].action_masks(), tape.unwrapped.action_masks()[[1, 3]])


@pytest.mark.parametrize("action_space", [("discrete", 3), ("real", 2)])
def test_a_frozen_recurrent_model_remembers_its_episode_and_no_more(make, action_space):
    views = split_env(make(partial(walk_env, action_space=action_space), 2, n_workers=0), agents=AGENTS)
    tape = Tape(views["b"])
    recurrent = ppo(tape, RecurrentPPO, "MlpLstmPolicy", policy_kwargs={"net_arch": [], "lstm_hidden_size": 4})
    models = {"a": ppo(views["a"], n_steps=4), "b": recurrent}
    for _ in range(2):  # Episodes take 5 steps, so the second begins in the second call.
        learn_together(models, 8, frozen=["b"], reset_num_timesteps=False)
    episode = torch.tensor(np.array(tape.observations[5:8]))
    policy, memory = recurrent.policy, recurrent._last_lstm_states
    for lstm, state in ((policy.lstm_actor, memory.pi), (policy.lstm_critic, memory.vf)):
        torch.testing.assert_close(state, lstm(episode)[1])


def test_a_frozen_models_state_dependent_noise_is_drawn_afresh(make):
    build = partial(walk_env, action_space=("real", 1), observe=lambda agent, state: np.ones(1))
    tape = Tape(make(build, 1, n_workers=0))
    views = split_env(tape, agents=AGENTS)
    noisy = ppo(views["b"], PPO, use_sde=True, policy_kwargs={"net_arch": [8], "log_std_init": -3})
    learn_together({"a": ppo(views["a"]), "b": noisy}, 8, frozen=["b"])
    assert len(set(np.array(tape.actions)[:, 1, 0])) == 8
