import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rlgym_sb3 import PPO, _core
from rlgym_sb3.agents.policy.networks import MlpPolicy
from rlgym_sb3.algorithms.ppo import dense, sparse
from tests.algorithms.ppo.models import CHOICE, build, collect, pair
from tests.algorithms.ppo.test_equal_to_stock import assert_alike

pytestmark = pytest.mark.skipif(not _core.has_sparse_product(), reason="needs AVX2")

SIDES = st.sampled_from([1, 7, 63, 64, 65, 130, 256, 257, 600])
ORDERS = st.sampled_from("CF")
RELU = {"activation_fn": torch.nn.ReLU, "net_arch": [128, 64, 120]}


@pytest.fixture
def products(monkeypatch):
    """The shape of each product that the core makes, for even the smallest batch."""
    seen, product = [], sparse._product
    monkeypatch.setattr(dense, "PREFERS_ONEDNN", False)
    monkeypatch.setattr(sparse, "IS_USED", True)
    monkeypatch.setattr(sparse, "_LEAST_PRODUCTS", 0)
    monkeypatch.setattr(sparse, "_product", lambda left, *rest: seen.append(left.shape) or product(left, *rest))
    return seen


@given(SIDES, SIDES, SIDES, ORDERS, ORDERS, st.booleans(), st.booleans(), st.sampled_from([0, 0.3, 1]))
def test_the_product_is_numpys(rows, depth, columns, left_order, right_order, has_bias, has_relu, share):
    rng = np.random.default_rng(0)
    left = np.array(rng.normal(size=(rows, depth)) * (rng.random((rows, depth)) < share), "f4", order=left_order)
    right, bias = np.array(rng.normal(size=(depth, columns)), "f4", order=right_order), rng.random(columns, "f4")
    out, expected = np.full((rows, columns), np.nan, "f4"), left.astype(float) @ right + has_bias * bias
    _core.sparse_product(left, right, bias if has_bias else None, has_relu, out)
    np.testing.assert_allclose(out, np.maximum(expected, 0) if has_relu else expected, atol=2e-4)


@pytest.mark.filterwarnings("ignore:You have specified a mini-batch size")
@pytest.mark.parametrize("layer_norm", [False, True])
def test_updates_are_those_of_stock_ppo(products, three_threads, layer_norm):
    assert_alike(*pair(actions=CHOICE, policy=MlpPolicy, policy_kwargs=RELU | {"layer_norm": layer_norm}))
    assert {shape[1] for shape in products} > {128, 64}  # The others are samples, in the weights' gradients.


def test_dense_numbers_are_left_to_torch(products):
    layer = torch.nn.Linear(64, 64)
    for inputs in (torch.randn(50, 64), torch.randn(50, 64).relu()):
        assert not products
        with torch.no_grad():
            torch.testing.assert_close(dense.run_layers([layer, torch.nn.ReLU()], inputs), layer(inputs).relu())
    assert products == [(50, 64)]


@pytest.mark.filterwarnings("ignore:You have specified a mini-batch size")
def test_a_nan_shows_through_the_relus(products):
    model = collect(build(PPO, policy_kwargs=RELU))
    model._last_obs[2, 5] = np.nan
    products.clear()
    with pytest.raises(ValueError, match="probabilities are NaN"):
        model.learn(1, reset_num_timesteps=False)
    assert products
