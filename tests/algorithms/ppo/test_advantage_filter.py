import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rlgym_sb3 import PPO
from rlgym_sb3.algorithms.ppo.minibatches import Samples, filtered
from rlgym_sb3.common.errors import UsageError
from tests.algorithms.ppo.models import ROWS, STEPS, build, collect, collect_alike, pair, update, weights

pytestmark = pytest.mark.filterwarnings("ignore:You have specified a mini-batch size")


@settings(max_examples=50)
@given(count=st.integers(1, 300), share=st.floats(0.01, 0.999), size=st.integers(2, 100), seed=st.integers(0, 100))
def test_an_epoch_has_each_of_the_largest_once_in_even_batches(count, share, size, seed):
    advantages = torch.from_numpy(np.random.default_rng(seed).normal(5, 1, count))
    batches = [batch.rows for batch in filtered(Samples(*[advantages] * 6, None), share, size)()]
    rows, distances = torch.cat(batches).tolist(), (advantages - advantages.mean()).abs()
    assert len(set(rows)) == len(rows)
    assert 0 <= max(round(count * (1 - share)), min(2, count)) - len(rows) < len(batches)
    assert distances[rows].min() >= np.delete(distances.numpy(), rows).max(initial=0)
    assert len(set(map(len, batches))) == 1
    assert min(2, count) <= len(batches[0]) <= 1.5 * size


def test_small_batches_leave_out_less_than_one_more_batch():
    batches = list(filtered(Samples(*[torch.arange(2048.0)] * 6, None), 0.6, 4)())
    assert [len(batch.rows) for batch in batches] == [4] * 204


@pytest.mark.parametrize("share", [-0.1, 1])
def test_a_schedule_that_leaves_its_range_is_refused(share):
    with pytest.raises(UsageError, match=f"0 or more and below 1, not {share}"):
        update(collect(build(PPO, advantage_filter=lambda left: share)))


def test_an_update_is_stock_ppos_on_the_samples_that_are_left():
    ours, stock = pair(advantage_filter=0.75, batch_size=1000)
    collect_alike(ours, stock)
    whole = next(stock.rollout_buffer.get())
    largest = (whole.advantages - whole.advantages.mean()).abs().argsort()[-ROWS * STEPS // 4 :]
    stock.rollout_buffer.get = lambda size: [type(whole)(*(field[largest] for field in whole))]
    before = weights(ours)
    update(ours), update(stock)
    np.testing.assert_allclose(weights(ours), weights(stock), atol=1e-4)
    assert abs(weights(ours) - before).max() > 1e-3


def test_it_follows_a_schedule():
    model = collect(build(PPO, advantage_filter=lambda left: 1.65 - left, batch_size=12, n_epochs=1))
    update(model)
    assert model._current_progress_remaining == pytest.approx(0.9)
    assert {int(state["step"]) for state in model.policy.optimizer.state.values()} == {ROWS * STEPS // 4 // 12}
