"""On the same rollouts, advantages, losses and updated weights are those of SB3's own classes."""

from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3 import PPO as StockPPO  # noqa: N811
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecNormalize

from rlgym_sb3 import PPO, Task
from rlgym_sb3.agents.policy.networks import MaskableMlpPolicy, MlpPolicy
from tests.algorithms.ppo.models import (
    ATTENTION,
    RESIDUAL,
    SMALL,
    TRUNK,
    build,
    collect,
    collect_alike,
    noise,
    pair,
    update,
    weights,
)

CONTROLS = spaces.Box(-1, 1, (3,))
CHOICES = spaces.MultiDiscrete([3, 17, 2])
PARTS = spaces.Dict({"numbers": spaces.Box(-1, 1, (2, 3)), "zone": spaces.Discrete(4)})


class Cooled(ActorCriticPolicy):
    def _get_action_dist_from_latent(self, latent_pi):
        return self.action_dist.proba_distribution(50 * self.action_net(latent_pi))


class Embedding(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 16)
        self.layer = torch.nn.Linear(space.shape[0], 16)

    def forward(self, observations):
        return self.layer(observations).sin()


class Halved(RolloutBuffer):
    def get(self, batch_size=None):
        return (own._replace(returns=own.returns / 2) for own in super().get(batch_size))


CASES = {
    "tanh": {},
    "relu": {"policy_kwargs": {"activation_fn": torch.nn.ReLU, "net_arch": {"pi": [16, 48], "vf": [24]}}},
    "unfused activation": {"policy_kwargs": {"activation_fn": torch.nn.SiLU}},
    "in-place activation": {"policy_kwargs": {"activation_fn": partial(torch.nn.SiLU, inplace=True)}},
    "no hidden layer": {"policy_kwargs": {"net_arch": []}},
    "schedules": {
        "learning_rate": lambda left: left / 200,
        "clip_range": lambda left: left / 50,
        "clip_range_vf": 0.02,
    },
    "raw advantages": {"normalize_advantage": False, "max_grad_norm": 1e3, "vf_coef": 2},
    "a batch of one is left": {"batch_size": 95},
    "early stop": {"target_kl": 1e-4, "n_epochs": 20},
    "other optimiser": {"policy_kwargs": {"optimizer_class": torch.optim.SGD, "optimizer_kwargs": {"momentum": 0.9}}},
    "multi-discrete": {"actions": CHOICES},
    "multi-binary": {"actions": spaces.MultiBinary(4)},
    "continuous": {"actions": CONTROLS},
    "sde": {"actions": CONTROLS, "use_sde": True, "sde_sample_freq": 4, "policy_kwargs": {"log_std_init": -1}},
    "squashed": {"actions": CONTROLS, "use_sde": True, "policy_kwargs": {"squash_output": True, "log_std_init": -2}},
    "masks": {"is_masked": True},
    "multi-discrete masks": {"is_masked": True, "actions": CHOICES},
    "multi-binary masks": {"is_masked": True, "actions": spaces.MultiBinary(4)},
    "discrete observations": {"observations": spaces.Discrete(20)},
    "dicts": {"observations": PARTS, "policy": "MultiInputPolicy"},
    "dicts and masks": {"observations": PARTS, "policy": "MultiInputPolicy", "is_masked": True},
    "images": {
        "observations": spaces.Box(0, 255, (36, 36, 1), np.uint8),
        "policy": "CnnPolicy",
        "learning_rate": 3e-4,
        "policy_kwargs": {"features_extractor_kwargs": {"features_dim": 16}},
    },
    "shared extractor": {"policy_kwargs": {"features_extractor_class": Embedding}},
    "two extractors": {"policy_kwargs": {"features_extractor_class": Embedding, "share_features_extractor": False}},
    "trunk": {"policy": MlpPolicy, "policy_kwargs": TRUNK},
    "trunk and masks": {"policy": MaskableMlpPolicy, "policy_kwargs": TRUNK, "is_masked": True},
    "trunk and controls": {"policy": MlpPolicy, "policy_kwargs": TRUNK, "actions": CONTROLS},
    "trunk after two extractors": {
        "policy": MlpPolicy,
        "policy_kwargs": TRUNK | {"features_extractor_class": Embedding, "share_features_extractor": False},
    },
    "residual": {"policy": MlpPolicy, "policy_kwargs": RESIDUAL},
    "attention": {"policy": MaskableMlpPolicy, "policy_kwargs": ATTENTION, "is_masked": True},
    "own policy": {"policy": Cooled, "learning_rate": 1e-4},
    "own buffer": {"rollout_buffer_class": Halved},
}


def assert_alike(ours, stock, tolerance=1e-4):
    for _ in range(2):
        before = weights(stock)
        collect_alike(ours, stock)
        for name in ("episode_starts", "rewards", "values", "log_probs", "advantages", "returns"):
            own, expected = (getattr(model.rollout_buffer, name) for model in (ours, stock))
            np.testing.assert_allclose(own, expected, atol=tolerance, rtol=tolerance, err_msg=name)
        assert update(ours) == pytest.approx(update(stock), abs=tolerance, rel=tolerance)
        moved = np.linalg.norm(weights(stock) - before)
        assert np.linalg.norm(weights(ours) - weights(stock)) < 10 * tolerance * moved
        assert ours.num_timesteps == stock.num_timesteps


@pytest.mark.filterwarnings("ignore:You have specified a mini-batch size")
@pytest.mark.parametrize("micro_batch_size", [None, 7], ids=["whole", "accumulated"])
@pytest.mark.parametrize("case", CASES)
def test_two_rollouts_and_updates(case, micro_batch_size):
    ours, stock = pair(**CASES[case], micro_batch_size=micro_batch_size)
    assert_alike(ours, stock)
    if case == "early stop":
        assert ours._n_updates < 10


@pytest.mark.filterwarnings("ignore:You have specified a mini-batch size")
@pytest.mark.usefixtures("three_threads")
@pytest.mark.parametrize(
    ("case", "micro_batch_size"),
    [
        *[("relu", None), ("multi-discrete masks", 7), ("discrete observations", 2), ("dicts and masks", None)],
        *[("trunk and masks", None), ("residual", None), ("attention", None), ("two extractors", None)],
    ],
)
def test_on_several_threads(case, micro_batch_size):
    ours, stock = pair(**CASES[case], micro_batch_size=micro_batch_size)
    assert ours.slow_path_reason is None
    assert_alike(ours, stock)


def own_extractor_for_the_critic(policy):
    torch.manual_seed(0)
    policy.vf_features_extractor = torch.nn.Sequential(torch.nn.Linear(20, 20))


def limited_gradient(policy):
    policy.value_net.weight.register_hook(lambda gradient: gradient.clamp(-0.01, 0.01))


def transposed_weight(policy):
    weight = policy.mlp_extractor.policy_net[0].weight
    weight.data = weight.data.t().contiguous().t()


@pytest.mark.usefixtures("three_threads")
@pytest.mark.parametrize("edit", [own_extractor_for_the_critic, limited_gradient, transposed_weight])
def test_an_edited_policy_on_several_threads(edit):
    ours, stock = pair(batch_size=48, policy_kwargs={"share_features_extractor": False})
    edit(ours.policy), edit(stock.policy)
    assert_alike(ours, stock)


def test_a_real_task_with_the_reference_network(make, monkeypatch):
    monkeypatch.undo()
    task = Task(ends={"timeout": {"seconds": 1}})
    settings = {"n_steps": 32, "batch_size": 4096, "learning_rate": 3e-4}
    design = {"net_arch": [256] * 3, "activation_fn": torch.nn.ReLU}
    ours, stock = (
        build(own, VecNormalize(make(task, 64, n_workers=1)), policy_kwargs=design, **settings)
        for own in (PPO, StockPPO)
    )
    assert_alike(ours, stock, 1e-3)
    assert ours.rollout_buffer.episode_starts.any()


class Reader(BaseCallback):
    def __init__(self):
        super().__init__()
        self.seen = []

    def _on_step(self):
        names = ("actions", "clipped_actions", "values", "log_probs", "obs_tensor", "new_obs", "rewards", "dones")
        self.seen.append([(type(own), own.shape, own.dtype) for own in map(self.locals.get, names)])
        self.seen.append((self.num_timesteps, self.locals["n_steps"], len(self.locals["infos"])))
        return self.num_timesteps < 150


@pytest.mark.parametrize("actions", [spaces.Discrete(3), CHOICES, CONTROLS], ids=lambda own: type(own).__name__)
def test_a_callback_sees_the_same_and_can_stop(actions):
    readers = Reader(), Reader()
    for model_class, reader in zip((PPO, StockPPO), readers, strict=True):
        model_class("MlpPolicy", noise(actions=actions), **SMALL | {"batch_size": 48}).learn(1000, reader)
    assert readers[0].seen == readers[1].seen
    assert readers[0].seen[-1][0] == 152


@pytest.mark.parametrize("module", ["", "mlp_extractor", "mlp_extractor.policy_net.0", "mlp_extractor.policy_net.1"])
def test_a_hook_on_a_module_is_called(module):
    model, calls = build(PPO, batch_size=48), []
    model.policy.get_submodule(module).register_forward_hook(lambda *_: calls.append(1))
    model.learn(1)
    assert len(calls) >= model.n_steps


@pytest.mark.parametrize("actions", [spaces.Discrete(3), CHOICES], ids=lambda own: type(own).__name__)
def test_a_maskable_policy_of_your_own_is_given_the_same_types(actions):
    class Noting(MaskableActorCriticPolicy):
        def forward(self, observations, action_masks):
            self.seen.append((type(action_masks), action_masks.dtype, action_masks.shape))
            return super().forward(observations, action_masks=action_masks)

        def evaluate_actions(self, observations, actions, action_masks):
            self.seen.append([(own.dtype, own.shape) for own in (observations, actions, action_masks)])
            return super().evaluate_actions(observations, actions, action_masks)

    ours, stock = pair(actions=actions, is_masked=True, policy=Noting, batch_size=48)
    for model in (ours, stock):
        model.policy.seen = []
        update(collect(model))
    assert ours.policy.seen == stock.policy.seen
