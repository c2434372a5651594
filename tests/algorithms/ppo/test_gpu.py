"""PPO on a GPU. Where there is none, the `gpu` is the pretend one, which alone can count the host's waits."""

import warnings
from unittest.mock import patch

import numpy as np
import pytest
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import VecMonitor, VecNormalize

from benchmarks.host_syncs import syncs_in_a_rollout
from rlgym_sb3 import PPO, MaskablePPO, OpponentsCallback
from rlgym_sb3.algorithms.ppo import cuda_graphs, forward, precision
from rlgym_sb3.algorithms.ppo.cuda_graphs import GraphedFunction, GraphPool
from tests import pretend_gpu
from tests.algorithms.ppo.group_envs import SHORT, short_env
from tests.algorithms.ppo.models import ATTENTION, TRUNK, build, collect, pair, update, weights
from tests.algorithms.ppo.test_equal_to_stock import CASES, assert_alike

pytestmark = pytest.mark.filterwarnings(
    "ignore:You have specified a mini-batch size",
    "ignore:You are trying to run",
    "error:CUDA graphs are not used",
    "error:Pinned memory is not used",
)

SMALL = {"n_steps": 8, "batch_size": 20, "n_epochs": 2, "device": "cuda"}


@pytest.mark.parametrize(
    "case",
    [
        *("relu", "continuous", "sde", "multi-discrete masks", "dicts and masks", "images", "early stop"),
        *("own policy", "own buffer", "trunk and masks", "attention"),
    ],
)
def test_rollouts_and_updates_are_stock_ppos(gpu, case):
    assert_alike(*pair(**CASES[case], micro_batch_size=32, precision="float32", device="cuda"), 1e-3)


@pytest.mark.parametrize(
    ("source", "settings"),
    [
        (SHORT, {"precondition": True, "critic_learning_rate": 0.01, "learning_rate": lambda left: left / 100}),
        (SHORT, {"policy_kwargs": TRUNK, "n_rollouts": 2, "critic_max_grad_norm": 1, "micro_batch_size": 12}),
        (short_env, {"policy_kwargs": ATTENTION}),
    ],
    ids=["preconditioned", "trunk", "attention in workers"],
)
def test_graphs_change_nothing(gpu, make, monkeypatch, source, settings):
    env = make(source, 4, n_workers=2)
    model_class = MaskablePPO if env.has_attr("action_masks") else PPO

    def trained():
        return build(model_class, VecNormalize(env), n_groups=2, **SMALL | settings).learn(3 * 64)

    graphed = trained()
    assert [pool.checks_left for pool in (graphed._actor._pool, graphed._update_graphs)] == [0, 0]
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


def test_tf32_is_on_for_ppos_networks_alone(pretend):
    seen = set()
    model = build(PPO, device="cuda")
    model.policy.action_net.register_forward_hook(
        lambda *_: seen.add(("network", torch.backends.cuda.matmul.allow_tf32))
    )
    model.learn(1, lambda *_: not seen.add(("callback", torch.backends.cuda.matmul.allow_tf32)))
    assert seen == {("network", True), ("callback", False)}


def test_a_graph_that_recorded_a_constant_is_found_out_and_leaves_no_trace(gpu):
    total, calls = torch.zeros(3, device="cuda"), [0]
    graphed = GraphedFunction(lambda: total.add_(calls[0]).clone(), GraphPool(total.device, "adding"), lambda: [total])
    with pytest.warns(UserWarning, match="not used for adding, .*other numbers"):  # noqa: PT031
        for calls[0] in range(1, 6):
            result = graphed()
    assert result.tolist() == total.tolist() == [15] * 3


@pytest.mark.parametrize("part", ["Stream", "CUDAGraph", "Event"])
def test_a_gpu_that_refuses_a_feature_learns_the_same_without_it(pretend, part):
    expected = weights(build(PPO, device="cuda").learn(100))

    def refuse(*arguments, **keywords):
        raise RuntimeError("not here")

    with patch.object(torch.cuda, part, refuse), pytest.warns(UserWarning, match="only slower: not here"):
        model = build(PPO, device="cuda").learn(100)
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
    model = build(PPO, device="cuda").learn(1)
    bias = model.policy.action_net.bias
    bias.data = 100 * (torch.arange(18, device="cuda") == 7).float()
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
