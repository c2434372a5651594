import pytest
import torch

from rlgym_sb3.algorithms.ppo import dense, forward


@pytest.fixture(autouse=True)
def small_layers_as_large_ones(short_probe, monkeypatch):
    """Or the tests' small networks would never reach oneDNN, and on most processors no network would."""
    monkeypatch.setattr(dense, "PREFERS_ONEDNN", dense._HAS_ONEDNN)
    monkeypatch.setattr(dense, "_LEAST_PRODUCTS", 0)


@pytest.fixture
def three_threads(monkeypatch):
    """Which share even the smallest batches."""
    monkeypatch.setattr(forward, "_WORTH_A_THREAD", 1)
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(1)
