from unittest.mock import patch

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib.common.utils import quantile_huber_loss
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.vec_env import DummyVecEnv

from rlgym_sb3.algorithms.q_learning.algorithm import DQN, QRDQN
from rlgym_sb3.algorithms.q_learning.replay_buffers import read_transitions
from rlgym_sb3.common.errors import TrainingError, UsageError
from tests.algorithms.q_learning.models import STOCK, filled, gradient, parameters, small

VARIANTS = pytest.mark.parametrize(
    "settings",
    [{}, {"as_dict": True, "max_grad_norm": 0.01}, {"n_steps": 3, "normalised": True}],
    ids=["plain", "dict-clipped", "n-step-normalised"],
)


def stock_twin(model, **settings):
    twin = small(STOCK[type(model)], **settings)
    twin.policy.load_state_dict(model.policy.state_dict())
    twin.set_logger(model.logger)
    twin.replay_buffer, twin._vec_normalize_env = model.replay_buffer, model.get_vec_normalize_env()
    return twin


def stock_update(twin, slots):
    with patch("numpy.random.randint", side_effect=divmod(np.array(slots), twin.n_envs)):
        twin.train(1, len(slots))
    return logged_loss(twin)


def logged_loss(model):
    return model.logger.name_to_value["train/loss"]


@VARIANTS
def test_without_priorities_updates_are_the_stock_ones(algorithm, settings):
    model = filled(algorithm, learning_rate=0.01, **settings)
    outcomes = []
    for each in (stock_twin(model, learning_rate=0.01, **settings), model):
        np.random.seed(1)
        each.train(3, 32)
        outcomes.append((parameters(each), gradient(each), float(logged_loss(each)), each._n_updates))
    torch.testing.assert_close(*outcomes, rtol=1e-5, atol=1e-6)


@VARIANTS
def test_with_alpha_0_an_update_is_the_stock_one(algorithm, settings):
    model = filled(algorithm, learning_rate=0.01, prioritized_replay=True, prioritized_replay_alpha=0, **settings)
    twin = stock_twin(model, learning_rate=0.01, **settings)
    for _ in range(3):
        # With equal chances, a batch as large as the buffer holds each transition once.
        model.train(1, 80)
        assert logged_loss(model) == pytest.approx(stock_update(twin, range(80)), rel=1e-5)
    torch.testing.assert_close((parameters(model), gradient(model)), (parameters(twin), gradient(twin)))


def test_weights_scale_each_transitions_loss_and_gradient(algorithm):
    settings = {"learning_rate": 0.0, "max_grad_norm": 1e9}
    model = filled(algorithm, prioritized_replay=True, prioritized_replay_alpha=0.5, **settings)
    twin, values = stock_twin(model, **settings), np.zeros(80)
    values[[5, 62]] = 1, 9
    model.replay_buffer.priorities.update(np.arange(80), values)
    model._current_progress_remaining = 0.5
    model.train(1, 4)
    outcome = logged_loss(model), gradient(model)
    rare, common = ((stock_update(twin, [slot]), gradient(twin)) for slot in (5, 62))
    # Slot 62 fills three of the four places, and beta is halfway from 0.4 to 1.
    for ours, of_rare, of_common in zip(outcome, rare, common, strict=True):
        np.testing.assert_allclose(ours, (of_rare + 3 * 3**-0.7 * of_common) / 4, rtol=1e-4, atol=1e-6)


def test_dqns_priorities_are_its_td_errors():
    model = filled(DQN, prioritized_replay=True, prioritized_replay_eps=0.25, gamma=0.9)
    all_80 = read_transitions(model.replay_buffer, np.arange(80), None)
    with torch.no_grad():
        future = 0.9 * (1 - all_80.dones[:, 0]) * model.q_net_target(all_80.next_observations).max(1).values
        errors = all_80.rewards[:, 0] + future - model.q_net(all_80.observations)[range(80), all_80.actions[:, 0]]
    model.train(1, 80)
    np.testing.assert_allclose(model.replay_buffer.priorities.values, errors.abs() + 0.25, rtol=1e-5)


def test_qrdqns_priorities_are_its_quantile_losses():
    model = filled(QRDQN, prioritized_replay=True, prioritized_replay_eps=0.25, gamma=0.0)
    all_80 = read_transitions(model.replay_buffer, np.arange(80), None)
    quantiles = model.quantile_net(all_80.observations)[range(80), :, all_80.actions[:, 0]]
    losses = [quantile_huber_loss(quantiles[[slot]], all_80.rewards[[slot]]).item() for slot in range(80)]
    model.train(1, 80)
    np.testing.assert_allclose(model.replay_buffer.priorities.values, np.array(losses) + 0.25, rtol=1e-5)


def test_beta_rises_to_1_and_no_further():
    model = small(DQN, rows=30, train_freq=1, prioritized_replay=True, prioritized_replay_beta=0.5)
    betas = []
    model.learn(100, lambda *_: betas.append(model.current_beta) or True)
    assert betas == pytest.approx([0.5, 0.65, 0.8, 0.95])
    assert model.logger.name_to_value["train/prioritized_replay_beta"] == 1


@pytest.mark.filterwarnings("error")
def test_the_target_network_follows_the_steps_of_all_rows(algorithm):
    model = small(algorithm, rows=60, train_freq=1, target_update_interval=100)
    in_step, train = [], model.train

    def note_and_train(**arguments):
        learning, target = parameters(model).chunk(2)
        if torch.equal(learning, target):
            in_step.append(model.num_timesteps)
        train(**arguments)

    model.train = note_and_train
    model.learn(600)
    # They also start alike.
    assert in_step == [60, 120, 240, 300, 420, 540, 600]


def test_a_seeded_run_repeats(algorithm):
    first, second = (parameters(small(algorithm, prioritized_replay=True).learn(200)) for _ in range(2))
    assert torch.equal(first, second)


def test_an_error_that_is_not_finite_stops_training_before_it_spreads(algorithm):
    model = filled(algorithm, prioritized_replay=True)
    before = parameters(model)
    model.replay_buffer.rewards[3, 1] = np.nan
    with pytest.raises(TrainingError, match="NaN or infinite"):
        model.train(1, 80)
    assert torch.equal(parameters(model), before)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("optimize_memory_usage", True),
        ("replay_buffer_class", HerReplayBuffer),
        ("prioritized_replay_alpha", -0.1),
        ("prioritized_replay_alpha", np.nan),
        ("prioritized_replay_beta", 1.5),
        ("prioritized_replay_eps", 0),
        ("target_update_interval", 0),
    ],
)
def test_settings_that_cannot_work_are_refused(name, value):
    with pytest.raises(UsageError, match=name):
        small(DQN, prioritized_replay=True, **{name: value})


class Lock(gymnasium.Env):
    """Pays only for the whole code. A wrong digit ends the episode."""

    CODE = (2, 0, 1, 2)
    observation_space, action_space = spaces.Discrete(5), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.right = 0
        return 0, {}

    def step(self, action):
        is_right = action == self.CODE[self.right]
        self.right += int(is_right)
        return self.right, float(self.right == 4), self.right == 4 or not is_right, False, {}


def test_it_learns_a_rarely_rewarded_code(algorithm):
    settings = {"buffer_size": 5000, "learning_starts": 1000, "target_update_interval": 200}
    settings["learning_rate"] = lambda remaining: 0.03 * max(remaining, 0)
    model = small(algorithm, DummyVecEnv([Lock] * 16), train_freq=1, gamma=0.8, prioritized_replay=True, **settings)
    model.learn(5000)
    assert tuple(model.predict(np.arange(4), deterministic=True)[0]) == Lock.CODE
    values = model._networks()[0](torch.arange(4)).detach().view(4, -1, 3).mean(1).amax(1)
    np.testing.assert_allclose(values, [0.8**3, 0.8**2, 0.8, 1], atol=0.15)
