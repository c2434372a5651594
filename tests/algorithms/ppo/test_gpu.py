"""PPO on a GPU. Where there is none, the `gpu` is the pretend one, which alone can count the host's waits."""

import gc
import warnings
import weakref
from unittest.mock import patch

import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import VecMonitor, VecNormalize

from benchmarks.host_syncs import syncs_in_a_rollout
from rlgym_sb3 import PPO, MaskablePPO, OpponentsCallback, load_agent
from rlgym_sb3.agents.policy.transfer import download
from rlgym_sb3.algorithms.ppo import cuda_graphs, forward, precision, preconditioning
from rlgym_sb3.algorithms.ppo.cuda_graphs import GraphedCall, GraphPool
from tests import pretend_gpu
from tests.algorithms.ppo.group_envs import SHORT, short_env
from tests.algorithms.ppo.models import ATTENTION, TRUNK, build, collect, noise, pair, update, weights
from tests.algorithms.ppo.test_equal_to_stock import CASES, assert_alike

pytestmark = pytest.mark.filterwarnings(
    "ignore:You have specified a mini-batch size",
    "ignore:You are trying to run",
    "error:CUDA graphs are not used",
    "error:Pinned memory is not used",
)

SMALL = {"n_steps": 8, "batch_size": 20, "n_epochs": 2, "device": "cuda"}
GRAPHED = {"n_epochs": 3, "device": "cuda"}
"""With enough minibatches for an update to be replayed."""


@pytest.mark.parametrize(
    "case",
    [
        *("relu", "continuous", "sde", "multi-discrete masks", "dicts and masks", "images", "early stop"),
        *("own policy", "own buffer", "trunk and masks", "attention"),
    ],
)
def test_rollouts_and_updates_are_stock_ppos(gpu, case):
    with torch.backends.cudnn.flags(torch.backends.cudnn.enabled, allow_tf32=False):
        assert_alike(*pair(**GRAPHED | CASES[case], micro_batch_size=32, precision="float32"), 1e-3)


@pytest.mark.parametrize(
    ("source", "settings"),
    [
        (SHORT, {"precondition": True, "critic_learning_rate": 0.01, "learning_rate": lambda left: left / 100}),
        (SHORT, {"policy_kwargs": TRUNK, "n_rollouts": 2, "critic_max_grad_norm": 1, "micro_batch_size": 12}),
        (short_env, {"policy_kwargs": ATTENTION}),
        (
            SHORT,
            {
                "advantage_filter": 0.25,
                "n_epochs": 4,
                "teacher": "ppo/Soccar1v1-v0",
                "teacher_coef": 1,
                "ema_steps": 99,
            },
        ),
    ],
    ids=["preconditioned", "trunk", "attention in workers", "filtered, taught and averaged"],
)
def test_graphs_change_nothing(gpu, make, monkeypatch, source, settings):
    env = make(source, 4, n_workers=2)
    model_class = MaskablePPO if env.has_attr("action_masks") else PPO

    if "teacher" in settings:
        settings = settings | {"teacher": load_agent(settings["teacher"]), "teacher_coef": 1}

    def trained():
        return build(model_class, VecNormalize(env), n_groups=2, **SMALL | settings).learn(3 * 64)

    graphed = trained()
    assert all(pool.is_trusted for pool in (graphed._actor._pool, graphed._update_graphs))
    monkeypatch.setattr(forward, "can_capture", lambda layers: False)
    plain = trained()
    assert (plain._actor._pool, plain._update_graphs) == (None, None)
    np.testing.assert_array_equal(graphed.rollout_buffer.actions, plain.rollout_buffer.actions)
    np.testing.assert_allclose(weights(graphed), weights(plain), atol=1e-4)


def test_bfloat16_and_tf32_take_nearly_float32s_step(gpu):
    moves = {}
    for name in ("float32", "auto", "bfloat16"):
        design = {"optimizer_class": torch.optim.SGD}
        model = collect(build(PPO, precision="float32", policy_kwargs=design, batch_size=1000, device="cuda"))
        before, model.precision = weights(model), name
        update(model)
        moves[name] = weights(model) - before
    assert precision.precision_on(model.device, "auto") == (
        "tf32" if precision.has_bfloat16(model.device) else "float32"
    )
    assert not torch.backends.cuda.matmul.allow_tf32
    for name in ("auto", "bfloat16"):
        assert np.linalg.norm(moves[name] - moves["float32"]) < 0.05 * np.linalg.norm(moves["float32"])


def test_tf32_is_on_for_ppos_networks_alone(pretend, monkeypatch):
    seen = set()
    model = build(PPO, precondition=True, device="cuda")
    monkeypatch.setattr(
        preconditioning, "_move", lambda *_: seen.add(("optimiser", torch.backends.cuda.matmul.allow_tf32))
    )
    model.policy.action_net.register_forward_hook(
        lambda *_: seen.add(("network", torch.backends.cuda.matmul.allow_tf32))
    )
    model.learn(1, lambda *_: not seen.add(("callback", torch.backends.cuda.matmul.allow_tf32)))
    assert seen == {("network", True), ("optimiser", False), ("callback", False)}


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="needs a later torch")
def test_torchs_newer_switch_for_tf32_is_left_as_the_user_has_set_it(gpu):
    model, matmul = build(PPO, device="cuda"), torch.backends.cuda.matmul
    before, matmul.fp32_precision = matmul.fp32_precision, "tf32"
    try:
        model.learn(1)
        assert matmul.fp32_precision == "tf32"
    finally:
        matmul.fp32_precision = before


def test_a_graph_that_recorded_a_constant_is_found_out_and_leaves_no_trace(gpu):
    total, calls = torch.zeros(3, device="cuda"), [0]
    pool = GraphPool(total.device, "adding")
    graphs = [GraphedCall(pool, lambda: [total]) for _ in range(2)]  # As for groups of two sizes.
    with pytest.warns(UserWarning, match="not used for adding, .*other numbers"):  # noqa: PT031
        for calls[0] in range(1, 6):
            for graphed in graphs:
                result = graphed(lambda: total.add_(calls[0]).clone())
    assert result.tolist() == total.tolist() == [30] * 3


def test_training_goes_on_after_a_capture_has_been_spoilt(pretend):
    """Not on a real GPU, where torch may leave its allocator unfit for the tests that follow."""
    expected, model = weights(build(PPO, **GRAPHED).learn(100)), build(PPO, **GRAPHED)
    kept = model.policy.predict_values(torch.zeros(1, 20, device="cuda"))
    with pytest.warns(UserWarning, match="not used for updating, .*another stream"):
        model.learn(100)
    assert kept.grad_fn
    np.testing.assert_allclose(weights(model), expected, atol=1e-6)


@pytest.mark.parametrize("model_class", [PPO, MaskablePPO])
def test_a_distribution_with_gradients_does_not_stop_a_capture(gpu, model_class):
    model = build(model_class, noise(actions=spaces.MultiDiscrete([3, 2])), **GRAPHED)
    model.policy.get_distribution(torch.zeros(1, 20, device="cuda"))
    assert model.learn(1)._update_graphs.is_trusted


def test_a_discarded_graph_is_not_collected_during_a_capture(gpu):
    total = torch.zeros(3, device="cuda")
    graphs = [GraphedCall(GraphPool(total.device, "adding")) for _ in range(2)]

    def add():
        if len(graphs) == 1 and torch.cuda.is_current_stream_capturing() and gc.isenabled():
            gc.collect(1)
        return total + 1

    for _ in range(2):
        graphs[1](add)
    graphs[1].cycle = graphs[1]
    del graphs[1]
    assert [graphs[0](add).tolist() for _ in range(2)] == [[1] * 3] * 2
    assert gc.isenabled()


def test_updates_leave_no_graphs_behind(pretend):
    model = build(PPO, **GRAPHED).learn(3 * 96)
    assert len(pretend_gpu.graphs) == 2  # Acting's, and the first update's, which keeps the memory.
    assert model._update_graphs.is_trusted


def test_rollouts_without_graphs_share_their_pinned_memory(gpu):
    model, passes = build(PPO, noise(actions=spaces.Box(-1, 1, (2,))), device="cuda"), []
    for _ in range(3):
        passes.append(collect(model)._actor._passes)
    assert len(model._actor._staging._pinned) == 2


@pytest.mark.parametrize("part", ["Stream", "CUDAGraph", "Event"])
def test_a_gpu_that_refuses_a_feature_learns_the_same_without_it(pretend, part):
    expected = weights(build(PPO, **GRAPHED).learn(100))

    def refuse(*arguments, **keywords):
        raise RuntimeError("not here")

    with patch.object(torch.cuda, part, refuse), pytest.warns(UserWarning, match="only slower: not here"):
        model = build(PPO, **GRAPHED).learn(100)
    np.testing.assert_allclose(weights(model), expected, atol=1e-6)


def test_a_users_layer_is_called_every_time(gpu):
    class Counting(FlattenExtractor):
        calls = 0

        def forward(self, observations):
            self.calls += 1
            return super().forward(observations)

    model = build(PPO, policy_kwargs={"features_extractor_class": Counting}, device="cuda").learn(1)
    assert model.policy.features_extractor.calls >= 24 + 6
    assert "stock layers" in model.slow_path_reason
    assert not cuda_graphs.can_capture([torch.nn.Dropout()])


def test_acting_follows_weights_that_have_been_replaced(gpu):
    model = collect(build(PPO, device="cuda"))
    bias = model.policy.action_net.bias
    storage = weakref.ref(bias.untyped_storage())
    bias.data = 100 * (torch.arange(18, device="cuda") == 7).float()
    assert storage() is not None  # In the middle of a rollout, the graph would go on reading it.
    assert (collect(model).rollout_buffer.actions == 7).all()


class Editing(BaseCallback):
    def _on_step(self):
        assert {self.locals[name].device.type for name in ("obs_tensor", "values", "log_probs")} == {
            self.model.device.type
        }
        if self.n_calls == 5:
            np.testing.assert_array_equal(self.model.rollout_buffer.observations[4], self.model._last_obs)
        return True

    def _on_rollout_end(self):
        assert self.model.rollout_buffer.observations[-1].any()
        self.model.rollout_buffer.observations[:] = 0


def test_observations_that_a_callback_edits_in_the_buffer_are_what_is_learnt_from(device):
    model = build(PPO, device=device)
    before = weights(model, "mlp_extractor.policy_net.0.weight"), weights(model, "action_net.bias")
    model.learn(1, Editing())
    np.testing.assert_array_equal(weights(model, "mlp_extractor.policy_net.0.weight"), before[0])
    assert (weights(model, "action_net.bias") != before[1]).all()


def test_tensors_of_any_layout_come_down_together(gpu):
    grid = torch.arange(15, device="cuda").view(3, 5)
    tensors = [grid[:1, 2], grid.T.float(), grid[:, 1] > 5, grid[1, 1], grid[:0], grid[:1].expand(2, 5).short()]
    for downloaded, tensor in zip(download(tensors), tensors, strict=True):
        torch.testing.assert_close(downloaded, tensor.cpu())


def test_opponents_play_on_the_learners_device(gpu, make):
    env = make(SHORT, 16, n_workers=1, opponents={"past": 0.25, "ppo/Soccar1v1-v0": 0.25})
    model = build(PPO, VecMonitor(env), **SMALL | {"batch_size": 1000}).learn(1, OpponentsCallback())
    assert model.groups_in(model.env) == 2
    [(_, past)], [agent] = env._past._in_play.values(), env._backend._driving._parts
    assert {runner._module.device.type for runner in (past, agent.driver._policy)} == {"cuda"}


@pytest.mark.parametrize("algo", ["ppo", "ppo_mask"])
def test_train_waits_once_for_each_groups_step_and_a_few_times_for_an_update(pretend, algo):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        first, later = syncs_in_a_rollout(algo, pretend_gpu.syncs)
    assert later["collecting"] == 2 * 32 + 3  # The three are the values of two waves of timeouts, and the last ones.
    assert later["updating"] == 4
    assert first.total() < 100
    assert max(pretend_gpu.replays.values()) > 100  # Acting has one graph for all rollouts.


def test_an_update_waits_no_more_for_more_minibatches(pretend):
    counts = []
    for n_epochs in (2, 7):
        model = build(PPO, precondition=True, batch_size=48, n_epochs=9, device="cuda").learn(1)
        collect(model).n_epochs = n_epochs
        model._update_graphs.has_failed = True
        pretend_gpu.syncs.clear()
        update(model)
        counts.append(pretend_gpu.syncs.total())
    assert counts == [3, 3]
