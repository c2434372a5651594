from unittest.mock import patch

import numpy as np
import pytest
from gymnasium import spaces

from tests.algorithms.q_learning.models import ACTIONS, small


@pytest.mark.parametrize("as_dict", [False, True])
def test_each_row_explores_by_its_own_draw(algorithm, as_dict):
    model = small(algorithm, as_dict=as_dict)
    model.exploration_rate = 0.3
    places = np.ones((20_000, 3), np.float32)
    observations = {"place": places, "side": np.zeros(20_000, int)} if as_dict else places
    (greedy,) = set(model.predict(observations, deterministic=True)[0])
    shares = np.bincount(model.predict(observations)[0]) / 20_000
    np.testing.assert_allclose(shares, 0.3 / ACTIONS + 0.7 * (np.arange(ACTIONS) == greedy), atol=0.01)


def test_a_lone_observation_gets_a_lone_action(algorithm):
    model = small(algorithm)
    model.exploration_rate = 1
    actions = np.array([model.predict(np.ones(3, np.float32))[0] for _ in range(50)])
    assert (actions.shape, set(actions)) == ((50,), set(range(ACTIONS)))


@pytest.mark.parametrize("learning_starts", [0, 1000], ids=["exploring", "warming-up"])
def test_the_first_step_is_random_without_a_draw_for_each_row(algorithm, learning_starts):
    rate = 0 if learning_starts else 1
    settings = {"exploration_initial_eps": rate, "exploration_final_eps": rate, "learning_starts": learning_starts}
    model = small(algorithm, rows=300, train_freq=1, gradient_steps=0, **settings)
    with patch.object(spaces.Discrete, "sample", side_effect=AssertionError):
        buffer = model.learn(300).replay_buffer
    greedy, _ = model.predict(buffer.observations[0], deterministic=True)
    assert (buffer.actions[0, :, 0] == greedy).mean() == pytest.approx(1 / ACTIONS, abs=0.07)
    assert set(buffer.actions[0, :, 0]) == set(range(ACTIONS))


def test_the_schedule_counts_steps_of_all_rows_and_resumes_in_place(algorithm):
    model = small(algorithm, rows=50, train_freq=1, exploration_fraction=0.8, exploration_final_eps=0.2)
    model.num_timesteps, rates = 500, []
    model.learn(500, lambda *_: rates.append(model.exploration_rate) or True, reset_num_timesteps=False)
    assert rates == pytest.approx([0.5, 0.45, 0.4, 0.35, 0.3, 0.25, 0.2, 0.2, 0.2, 0.2])
