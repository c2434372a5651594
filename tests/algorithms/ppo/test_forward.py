import random
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rlgym_sb3 import PPO
from rlgym_sb3.algorithms.ppo import forward
from rlgym_sb3.algorithms.ppo.forward import ChunkedForward, fastest_forward
from rlgym_sb3.algorithms.ppo.thread_pool import thread_pool, thread_pool_size
from tests.algorithms.ppo.models import build, weights

pytestmark = pytest.mark.filterwarnings("ignore:You have specified a mini-batch size")


def test_the_pools_threads_have_one_core_each_and_all_others_keep_theirs(three_threads):
    assert set(thread_pool().map(lambda _: torch.get_num_threads(), range(20))) == {1}
    with ThreadPoolExecutor() as later:
        assert (torch.get_num_threads(), later.submit(torch.get_num_threads).result()) == (3, 3)


def test_the_threads_timing_does_not_change_a_bit(three_threads, monkeypatch):
    names, through, delays = set(), ChunkedForward._run, random.Random(0)

    def late(*arguments):
        names.add(threading.current_thread().name)
        time.sleep(delays.random() / 1000)
        return through(*arguments)

    expected = weights(build(PPO, micro_batch_size=15).learn(100))
    monkeypatch.setattr(ChunkedForward, "_run", late)
    np.testing.assert_array_equal(weights(build(PPO, micro_batch_size=15).learn(100)), expected)
    assert len(names - {"MainThread"}) == thread_pool_size()


def test_a_training_in_a_thread_may_outlast_the_main_thread():
    script = """
import threading, torch, rlgym_sb3, rlgym_sb3.algorithms.ppo.forward
torch.set_num_threads(2)
rlgym_sb3.algorithms.ppo.forward._WORTH_A_THREAD = 1
model = rlgym_sb3.PPO("MlpPolicy", "CartPole-v1", n_steps=64, n_epochs=1, device="cpu").learn(1)
def go_on():
    threading.main_thread().join()
    print(model.learn(128).num_timesteps)
threading.Thread(target=go_on).start()
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "128\n", result.stderr


def test_frozen_layers_stay_as_they_are(three_threads):
    model = build(PPO)
    model.policy.mlp_extractor.requires_grad_(False)
    before = weights(model, "mlp_extractor"), weights(model, "action_net")
    model.learn(1)
    assert (weights(model, "mlp_extractor") == before[0]).all()
    assert (weights(model, "action_net") != before[1]).any()


def test_a_layer_that_looks_across_samples_gets_whole_batches(three_threads):
    policy = build(PPO).policy
    assert fastest_forward(policy, "float32").chunking(50_000, None).n_chunks > 1
    policy.mlp_extractor.policy_net.append(torch.nn.BatchNorm1d(16))
    assert fastest_forward(policy, "float32").chunking(50_000, None) == (1, False)


def test_no_chunk_is_empty_and_those_in_work_fit_in_a_micro_batch(monkeypatch):
    chunked = fastest_forward(build(PPO).policy, "float32")

    @given(st.integers(1, 10**5), st.none() | st.integers(1, 10**5), st.integers(1, 64), st.integers(1, 10**8))
    def check(count, most, threads, n_weights):
        monkeypatch.setattr(forward, "thread_pool_size", lambda: threads)
        chunked._n_weights = n_weights
        n_chunks, is_parallel = chunked.chunking(count, most)
        sizes = list(map(len, torch.arange(count).tensor_split(n_chunks)))
        assert sizes[-1] > 0
        assert sum(sizes[: threads if is_parallel else 1]) <= (most or count)

    check()
