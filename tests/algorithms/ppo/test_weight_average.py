import math

import numpy as np
import pytest
import stable_baselines3
import torch

from rlgym_sb3 import PPO, load_agent, save_agent
from rlgym_sb3.agents.policy.frozen_policy import FrozenPolicy
from tests.algorithms.ppo.models import ROWS, STEPS, TRUNK, build, collect, noise, update, weights

pytestmark = pytest.mark.filterwarnings("ignore:You have specified a mini-batch size")

ROLLOUT = ROWS * STEPS
SPAN = 3 * ROLLOUT


def playing(model):
    return FrozenPolicy.of(model).network.parameters_to_vector()


def grown(n_updates=3, **settings):
    """Old enough for its average to have the whole span. Returns it with its weights after each update."""
    model, history = build(PPO, ema_steps=SPAN, **settings), []
    model.num_timesteps = 100 * SPAN
    for _ in range(n_updates):
        update(collect(model))
        history.append(weights(model))
    return model, history


@pytest.mark.parametrize(
    "settings",
    [{}, {"precondition": True, "policy_kwargs": TRUNK}, {"policy_kwargs": {"optimizer_class": torch.optim.SGD}}],
    ids=["Adam", "preconditioned", "SGD"],
)
def test_the_agent_has_the_average_and_training_is_as_without_it(settings):
    model, (first, second, third) = grown(**settings)
    kept = math.exp(-ROLLOUT / SPAN)
    expected = kept * (kept * first + (1 - kept) * second) + (1 - kept) * third
    np.testing.assert_allclose(playing(model), expected, atol=1e-6)
    assert abs(expected - third).max() > 1e-4
    plain = build(PPO, **settings)
    for _ in range(3):
        update(collect(plain))
    np.testing.assert_array_equal(playing(plain), third)


def test_a_young_model_forgets_its_first_weights_at_once():
    model = build(PPO, ema_steps=1e9).learn(3 * ROLLOUT)
    np.testing.assert_allclose(playing(model), weights(model), atol=1e-4)


def test_a_saved_model_goes_on_with_its_average_and_its_zip_file_plays_that(tmp_path):
    model, _ = grown(env="CartPole-v1", n_steps=ROLLOUT)
    model.save(tmp_path / "model.zip")
    loaded = PPO.load(tmp_path / "model.zip", model.env, device="cpu")
    np.testing.assert_array_equal(weights(loaded), weights(model))
    np.testing.assert_array_equal(playing(loaded), playing(model))
    assert (playing(model) != weights(model)).any()
    for is_beside in (False, True):
        if is_beside:
            save_agent(model, tmp_path / "model.agent")
        agent = load_agent(tmp_path / "model.zip", env=model.env)
        np.testing.assert_array_equal(agent.policy.network.parameters_to_vector(), playing(model))


def test_an_average_does_not_outlive_the_weights_that_it_is_of(tmp_path):
    model, _ = grown()
    model.save(tmp_path / "model.zip")
    stock = stable_baselines3.PPO.load(tmp_path / "model.zip", noise(), device="cpu").learn(1)
    np.testing.assert_array_equal(playing(stock), weights(stock))

    model.policy.load_state_dict(build(PPO, seed=1).policy.state_dict())
    np.testing.assert_array_equal(playing(model), weights(model))
    update(collect(model))
    np.testing.assert_array_equal(playing(model), weights(model))

    model.ema_steps = 0
    update(collect(model))
    np.testing.assert_array_equal(playing(model), weights(model))


def test_an_update_that_stops_before_the_first_step_leaves_the_optimiser_unused():
    model = collect(build(PPO, ema_steps=SPAN, target_kl=0.01))
    model.rollout_buffer.log_probs += 1
    update(model)
    assert not any(model.policy.optimizer.state.values())
    update(collect(model))


def test_a_frozen_layer_can_learn_later():
    model = build(PPO, ema_steps=SPAN)
    model.policy.action_net.requires_grad_(False)
    before = weights(model.learn(ROLLOUT), "action_net")
    model.policy.action_net.requires_grad_(True)
    assert (weights(model.learn(ROLLOUT), "action_net") != before).any()
