import subprocess
import sys

import numpy as np
import pytest
import torch

from rlgym_sb3.algorithms.q_learning.algorithm import DQN
from rlgym_sb3.algorithms.q_learning.replay_buffers import PrioritisedReplayBuffer
from rlgym_sb3.common.errors import UsageError
from tests.algorithms.q_learning.models import STOCK, filled, parameters, small

LOAD_WITHOUT_THE_PACKAGE = """
import sys
sys.modules["rlgym_sb3"] = None
import sb3_contrib, stable_baselines3, torch
for stock in (stable_baselines3.DQN, sb3_contrib.QRDQN):
    model = stock.load(stock.__name__, device="cpu")
    print(type(model.replay_buffer).__name__, torch.nn.utils.parameters_to_vector(model.policy.parameters()).tolist())
"""


def test_the_stock_classes_load_the_files_without_this_package(tmp_path):
    expected = []
    for algorithm in STOCK:
        model = small(algorithm, prioritized_replay=True, n_steps=3).learn(50)
        model.save(tmp_path / algorithm.__name__)
        expected.append(f"NStepReplayBuffer {parameters(model).tolist()}")
    command = [sys.executable, "-c", LOAD_WITHOUT_THE_PACKAGE]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout.splitlines() == expected, result.stderr
    assert "Warning" not in result.stderr


@pytest.mark.filterwarnings("error")
def test_load_keeps_the_settings_unless_given_others(algorithm, tmp_path):
    model = small(algorithm, prioritized_replay=True, prioritized_replay_beta=0.7, n_steps=3).learn(50)
    model.save(path := tmp_path / "model.zip")

    kept = algorithm.load(path, model.env).learn(50)
    assert (kept.prioritized_replay_beta, kept.replay_buffer.n_steps) == (0.7, 3)
    assert len(set(kept.replay_buffer.priorities.values)) > 10

    changed = algorithm.load(path, model.env, prioritized_replay_alpha=0, n_steps=2, gamma=0.5).learn(50)
    assert (changed.replay_buffer.n_steps, changed.replay_buffer.gamma) == (2, 0.5)
    assert (changed.replay_buffer.sample_by_priority(32, 1).weights == 1).all()

    assert not isinstance(algorithm.load(path, prioritized_replay=False).replay_buffer, PrioritisedReplayBuffer)
    with pytest.raises(UsageError, match="prioritized_replay_beta"):
        algorithm.load(path, prioritized_replay_beta=2)


def test_a_stock_model_and_its_buffer_can_go_on_with_priorities(algorithm, tmp_path):
    stock = filled(STOCK[algorithm], 40)
    stock.save(tmp_path / "model")
    stock.save_replay_buffer(tmp_path / "buffer")
    model = algorithm.load(tmp_path / "model", stock.env, prioritized_replay=True, gradient_steps=1)
    model.load_replay_buffer(tmp_path / "buffer")
    assert model.replay_buffer.priorities.values.tolist() == [1] * 40 + [0] * 40
    assert len(set(model.learn(20, reset_num_timesteps=False).replay_buffer.priorities.values)) > 10


@pytest.mark.parametrize("settings", [{}, {"as_dict": True}, {"n_steps": 3}], ids=["plain", "dict", "n-step"])
def test_a_restored_model_makes_the_same_updates(algorithm, settings, tmp_path):
    model = small(algorithm, prioritized_replay=True, **settings).learn(120)
    model.save(tmp_path / "model")
    model.save_replay_buffer(tmp_path / "buffer")
    restored = small(algorithm, prioritized_replay=True, seed=1, **settings)
    restored.set_parameters(str(tmp_path / "model"))
    restored.load_replay_buffer(tmp_path / "buffer")
    restored.num_timesteps = model.num_timesteps
    assert restored.replay_buffer.priorities.highest == model.replay_buffer.priorities.highest > 1
    for each in (model, restored):
        each.learn(0, reset_num_timesteps=False)
        np.random.seed(2)
        each.train(3, 16)
    assert torch.equal(parameters(restored), parameters(model))


def test_the_models_settings_decide_how_loaded_priorities_are_used(tmp_path):
    saved = small(DQN, prioritized_replay=True).learn(120)
    saved.save_replay_buffer(path := tmp_path / "buffer")
    values = saved.replay_buffer.priorities.values

    sharper = small(DQN, prioritized_replay=True, prioritized_replay_alpha=1)
    sharper.load_replay_buffer(path)
    _, weights, slots = sharper.replay_buffer.sample_by_priority(32, 1)
    np.testing.assert_allclose(weights[:, 0], values[slots].min() / values[slots], rtol=1e-6)

    uniform = filled(DQN)
    uniform.load_replay_buffer(path)
    uniform.train(1, 32)
    assert (uniform.replay_buffer.priorities.values == values).all()
