from unittest.mock import patch

import numpy as np
import pytest
import torch

from rlgym_sb3.algorithms.q_learning.algorithm import DQN
from tests.algorithms.q_learning.models import filled


@pytest.mark.parametrize("steps", [48, 80, 120], ids=["part-full", "just-full", "wrapped"])
@pytest.mark.parametrize("normalised", [False, True], ids=["raw", "normalised"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"as_dict": True},
        {"n_steps": 4, "gamma": 0.8},
        {"n_steps": 4, "replay_buffer_kwargs": {"handle_timeout_termination": False}},
    ],
    ids=["plain", "dict", "n-step", "n-step-without-timeouts"],
)
def test_every_transition_reads_as_in_the_stock_buffer(settings, normalised, steps):
    model = filled(DQN, steps, prioritized_replay=True, normalised=normalised, **settings)
    buffer, stored, normaliser = model.replay_buffer, min(steps, 80), model.get_vec_normalize_env()
    batch = buffer.sample_by_priority(stored, 1, normaliser)
    assert batch.slots.tolist() == list(range(stored))
    with patch("numpy.random.randint", side_effect=divmod(batch.slots, 4)):
        stock = buffer.sample(stored, normaliser)
    assert type(batch.transitions) is type(stock)
    torch.testing.assert_close(batch.transitions, stock)


def test_rows_at_one_position_have_their_own_priorities():
    buffer = filled(DQN, prioritized_replay=True).replay_buffer
    buffer.priorities.update(np.arange(80), np.arange(80) == 7 * 4 + 2)
    observations = buffer.sample_by_priority(20, 1).transitions.observations
    assert (observations.numpy() == buffer.observations[7, 2]).all()


def test_an_overwritten_transition_gets_the_highest_priority():
    model = filled(DQN, 76, prioritized_replay=True)
    priorities = model.replay_buffer.priorities
    priorities.update(np.arange(76), np.linspace(2, 9, 76))
    model.learn(8, reset_num_timesteps=False)
    assert np.flatnonzero(priorities.values == 9).tolist() == [0, 1, 2, 3, 75, 76, 77, 78, 79]


def test_a_reset_buffer_has_nothing_to_draw():
    buffer = filled(DQN, prioritized_replay=True).replay_buffer
    buffer.reset()
    with pytest.raises(ValueError, match="nothing to draw"):
        buffer.sample_by_priority(1, 1)


@pytest.mark.parametrize("resets", [False, True])
def test_n_step_returns_stop_where_the_env_was_reset(resets):
    model = filled(DQN, 8 * 3, rows=8, prioritized_replay=True, n_steps=2, gamma=0.5)
    ended = model.replay_buffer.dones[2] == 1
    terminated = ended & (model.replay_buffer.timeouts[2] == 0)
    model.learn(8, reset_num_timesteps=resets)
    transitions = model.replay_buffer.sample_by_priority(8 * 4, 1).transitions
    assert transitions.discounts[16:24, 0].tolist() == np.where(ended | resets, 0.5, 0.25).tolist()
    if resets:
        assert transitions.dones[16:24, 0].tolist() == terminated.tolist()
