import pytest

from rlgym_sb3.ppo import dense


@pytest.fixture(autouse=True)
def small_layers_as_large_ones(frugal, monkeypatch):
    """Or the tests' small networks would never reach oneDNN."""
    monkeypatch.setattr(dense, "_LEAST_PRODUCTS", 0)
