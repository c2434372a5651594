"""What the fast classes add to SB3's."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import stable_baselines3
import torch
from stable_baselines3.common.policies import ActorCriticPolicy

from rlgym_sb3 import PPO, MaskablePPO
from rlgym_sb3.algorithms.ppo import precision
from rlgym_sb3.algorithms.ppo.gradient import Gradient
from rlgym_sb3.common.errors import UsageError
from tests.algorithms.ppo.models import ROWS, STEPS, build, collect, collect_alike, noise, pair, update, weights
from tests.algorithms.ppo.test_equal_to_stock import Cooled, Halved

pytestmark = pytest.mark.filterwarnings("ignore:You have specified a mini-batch size")

ACTOR, CRITIC = ("mlp_extractor.policy_net", "action_net"), ("mlp_extractor.value_net", "value_net")
ONE_STEP = {"batch_size": 1000, "n_epochs": 1}
PLAIN_DESCENT = {"optimizer_class": torch.optim.SGD}
EXTRAS = {"critic_learning_rate": 0.01, "critic_max_grad_norm": 2, "n_rollouts": 2, "micro_batch_size": 16}
EXTRAS |= {"precondition": True, "advantage_filter": 0.25, "ema_steps": 100}


def test_two_learning_rates_are_stock_ppo_with_two_parameter_groups():
    ours, stock = pair(critic_learning_rate=lambda left: left / 50)
    named = list(stock.policy.named_parameters())
    groups = [{"params": [own for name, own in named if name.startswith(part)]} for part in (ACTOR, CRITIC)]
    stock.policy.optimizer = torch.optim.Adam(groups, lr=stock.learning_rate, eps=1e-5)
    stock._update_learning_rate = lambda optimizer: None
    for _ in range(2):
        collect_alike(ours, stock)
        rate = stock.policy.optimizer.param_groups[1]["lr"] = stock._current_progress_remaining / 50
        update(stock)
        assert update(ours)["train/critic_learning_rate"] == rate
        np.testing.assert_allclose(weights(ours), weights(stock), atol=1e-4)


def test_each_part_of_the_gradient_has_its_own_limit():
    limits = {"max_grad_norm": 0.002, "critic_max_grad_norm": 0.03}
    model = collect(build(PPO, learning_rate=1, policy_kwargs=PLAIN_DESCENT, **limits, **ONE_STEP))
    before = [weights(model, part) for part in (ACTOR, CRITIC)]
    update(model)
    moved = [np.linalg.norm(weights(model, part) - own) for part, own in zip((ACTOR, CRITIC), before, strict=True)]
    assert moved == pytest.approx([0.002, 0.03], rel=1e-3)


class Towers(torch.nn.Module):
    latent_dim_pi = latent_dim_vf = 8

    def __init__(self):
        super().__init__()
        self.trunk = torch.nn.Sequential(torch.nn.Linear(20, 8), torch.nn.BatchNorm1d(8))
        self.player, self.judge = torch.nn.Linear(8, 8), torch.nn.Linear(8, 8)

    def forward(self, features):
        shared = self.trunk(features)
        return self.player(shared), self.judge(shared)

    def forward_critic(self, features):
        return self(features)[1]


class WithTowers(ActorCriticPolicy):
    def _build_mlp_extractor(self):
        self.mlp_extractor = Towers()


def layers_that_move(model):
    before = {name: own.detach().clone() for name, own in model.policy.named_parameters()}
    model.learn(1)
    moved = (name for name, own in model.policy.named_parameters() if not own.equal(before[name]))
    return {name.split(".")[-2] for name in moved}


def test_the_critics_settings_reach_its_layers_whatever_their_names():
    model = build(PPO, policy=WithTowers, learning_rate=0, critic_learning_rate=np.float32(0.01))
    assert layers_that_move(model) == {"judge", "value_net"}
    assert model.policy.mlp_extractor.trunk[1].num_batches_tracked == 6  # three batches, in each of two epochs


def test_the_critics_settings_reach_a_compiled_policy():
    settings = {"learning_rate": 0, "critic_learning_rate": 0.01, "critic_max_grad_norm": 1}
    model = build(PPO, policy_kwargs={"net_arch": {"pi": [], "vf": [8]}}, **settings)
    model.policy = torch.compile(model.policy, backend="eager")
    assert layers_that_move(model) == {"0", "value_net"}


@pytest.fixture
def batches(monkeypatch):
    """The old log-probabilities of each batch that is trained on."""
    seen, accumulate = [], Gradient.accumulate

    def watched(self, batch):
        seen.append(batch.samples.old_log_prob[batch.rows].tolist())
        return accumulate(self, batch)

    monkeypatch.setattr(Gradient, "accumulate", watched)
    return seen


def test_an_update_takes_each_sample_of_the_last_rollouts_once(batches):
    model, rollouts = build(PPO, n_rollouts=3, n_epochs=1), []
    for _ in range(5):
        rollouts.append(collect(model).rollout_buffer.log_probs.ravel().tolist())
        for _ in range(2):
            batches.clear()
            update(model)
            assert sorted(own for batch in batches for own in batch) == sorted(np.ravel(rollouts[-3:]))
            assert len(batches[0]) == model.batch_size


def test_rollouts_last_from_one_call_of_learn_to_the_next_unless_it_starts_over(batches):
    model = build(PPO, n_rollouts=3, **ONE_STEP)
    model.learn(1).learn(1, reset_num_timesteps=False).learn(1)
    assert [len(own) // (ROWS * STEPS) for own in batches] == [1, 2, 1]


def test_no_more_than_a_micro_batch_is_in_the_network_at_once():
    model, sizes = collect(build(PPO, micro_batch_size=10, **ONE_STEP)), []
    model.policy.action_net.register_forward_hook(lambda layer, inputs, logits: sizes.append(len(logits)))
    update(model)
    assert (sum(sizes), max(sizes)) == (ROWS * STEPS, 10)


@pytest.mark.skipif(not precision.has_bfloat16(torch.device("cpu")), reason="needs a processor with bfloat16")
def test_bfloat16_takes_nearly_the_same_step_and_keeps_float32_weights():
    ours, stock = pair(precision="bfloat16", policy_kwargs=PLAIN_DESCENT, **ONE_STEP)
    before = weights(stock)
    collect_alike(ours, stock)
    assert update(ours)["train/approx_kl"] < 1e-6
    update(stock)
    error = np.linalg.norm(weights(ours) - weights(stock)) / np.linalg.norm(weights(stock) - before)
    assert 1e-4 < error < 0.03
    assert {own.dtype for own in ours.policy.parameters()} == {torch.float32}


def test_without_the_hardware_bfloat16_warns_and_is_float32(monkeypatch):
    monkeypatch.setattr(precision, "has_bfloat16", lambda device: False)
    with pytest.warns(UserWarning, match="no bfloat16"):
        model = build(PPO, precision="bfloat16").learn(1)
    np.testing.assert_array_equal(weights(model), weights(build(PPO).learn(1)))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_rollouts": 0}, "n_rollouts"),
        ({"n_rollouts": None}, "n_rollouts"),
        ({"n_rollouts": 1.5}, "n_rollouts"),
        ({"n_rollouts": 2, "rollout_buffer_class": Halved}, "n_rollouts must be 1 with"),
        ({"advantage_filter": 0.5, "rollout_buffer_class": Halved}, "advantage_filter must be 0 with"),
        ({"advantage_filter": 1}, "advantage_filter .* below 1"),
        ({"advantage_filter": True}, "advantage_filter"),
        ({"teacher_coef": -1}, "teacher_coef"),
        ({"ema_steps": None}, "ema_steps"),
        ({"micro_batch_size": 0}, "micro_batch_size"),
        ({"precision": "bf16"}, "bfloat16"),
        ({"precision": "bfloat16", "policy": Cooled}, "its own _get_action_dist_from_latent"),
        ({"critic_learning_rate": float("nan")}, "critic_learning_rate"),
        ({"critic_learning_rate": "3e-4"}, "critic_learning_rate"),
        ({"critic_max_grad_norm": 0}, "critic_max_grad_norm"),
        ({"precondition": "no"}, "precondition must be True or False"),
        ({"precondition": True, "policy_kwargs": PLAIN_DESCENT}, "precondition needs the Adam"),
        ({"precondition": True, "policy_kwargs": {"optimizer_class": torch.optim.AdamW}}, "no weight_decay"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(UsageError, match=message):
        build(PPO, **settings)


def test_a_diverged_policy_is_an_error():
    model = build(PPO)
    model.policy.action_net.bias.data[3] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.learn(1)


@pytest.mark.parametrize("activation", [torch.nn.ReLU, torch.nn.Tanh])
def test_a_nan_observation_is_an_error_before_it_reaches_the_weights(activation):
    model = collect(build(PPO, policy_kwargs={"activation_fn": activation}))
    model._last_obs[2, 5] = np.nan
    with pytest.raises(ValueError, match="probabilities are NaN"):
        model.learn(1, reset_num_timesteps=False)
    assert np.isfinite(weights(model)).all()


def test_a_last_update_that_ruins_the_weights_is_an_error():
    model = collect(build(PPO))
    model.rollout_buffer.advantages[3, 1] = np.nan
    with pytest.raises(ValueError, match=r"made the weights NaN\. Either a reward"):
        model.train()


def test_a_rollout_that_was_cut_short_is_not_trained_on():
    model = build(PPO).learn(1000, lambda *_: False)
    with pytest.raises(UsageError, match="needs a whole rollout"):
        model.train()


def test_masks_bind_unless_they_are_turned_off():
    def allowed_share(**arguments):
        model, allowed = build(MaskablePPO), []
        step = model.env.step

        def watched(actions):
            allowed.extend(np.array(model.env.env_method("action_masks"))[range(ROWS), actions])
            return step(actions)

        model.env.step = watched
        model.learn(200, **arguments)
        return np.mean(allowed)

    assert allowed_share() == 1
    assert allowed_share(use_masking=False) < 0.7
    with pytest.raises(UsageError, match="no action masks"):
        MaskablePPO("MlpPolicy", "CartPole-v1").learn(1)


def test_stock_sb3_loads_the_files_and_trains_on_without_this_package(tmp_path):
    for model_class in (PPO, MaskablePPO):
        model = build(model_class, **EXTRAS).learn(200)
        model.save(tmp_path / model_class.__name__)
        np.save(tmp_path / model_class.__name__, model.policy.parameters_to_vector())
    script = """
import sys
sys.modules["rlgym_sb3"] = sys.modules["tests"] = None
import gymnasium, numpy, sb3_contrib, stable_baselines3
class Env(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Box(-3, 3, (20,)), gymnasium.spaces.Discrete(18)
    def reset(self, **_): return self.observation_space.sample(), {}
    def step(self, action): return self.observation_space.sample(), 1.0, False, False, {}
    def action_masks(self): return [True] * 18
for stock in (stable_baselines3.PPO, sb3_contrib.MaskablePPO):
    model = stock.load(stock.__name__, Env())
    assert (model.policy.parameters_to_vector() == numpy.load(stock.__name__ + ".npy")).all()
    model.learn(1)
    [group] = model.policy.optimizer.param_groups
    print(group["fused"], group["lr"], int(model.policy.optimizer.state[group["params"][0]]["step"]))
"""
    result = subprocess.run(
        [sys.executable, "-W", "error::UserWarning", "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.stdout == "None 0.003 22\n" * 2, result.stderr


def test_ours_loads_its_own_settings_and_stock_files(tmp_path):
    build(PPO, **EXTRAS).learn(200).save(tmp_path / "ours")
    loaded = PPO.load(tmp_path / "ours", noise(), n_rollouts=3).learn(200)
    assert {key: getattr(loaded, key) for key in EXTRAS} == EXTRAS | {"n_rollouts": 3}
    stock = build(stable_baselines3.PPO).learn(1)
    stock.save(tmp_path / "stock")
    ours, stock = (own.load(tmp_path / "stock", noise(), device="cpu") for own in (PPO, stable_baselines3.PPO))
    collect_alike(ours, stock)
    update(ours), update(stock)
    np.testing.assert_allclose(weights(ours), weights(stock), atol=1e-5)


class TwoThreads:
    size = 2

    def __init__(self):
        self._barrier, self._offered = threading.Barrier(2, timeout=20), []

    def add_up(self, tensor):
        self._offered.append(tensor.clone())
        self._barrier.wait()
        tensor.copy_(self._offered[-2] + self._offered[-1])
        self._barrier.wait()


def test_two_peers_take_the_step_that_one_would_take_on_both_rollouts():
    process_group = [
        collect(build(PPO, noise(seeds=seeds), **ONE_STEP | {"n_epochs": 3})) for seeds in ([0, 1], [2, 3])
    ]
    alone = collect(build(stable_baselines3.PPO, **ONE_STEP | {"n_epochs": 3}))
    for name in ("observations", "actions", "values", "log_probs", "advantages", "returns"):
        parts = [getattr(own.rollout_buffer, name) for own in process_group]
        setattr(alone.rollout_buffer, name, np.concatenate(parts, axis=1))
    process_group[0].process_group = process_group[1].process_group = TwoThreads()
    with ThreadPoolExecutor(2) as threads:
        logs = list(threads.map(update, process_group))
    assert logs[0]["train/loss"] == logs[1]["train/loss"] == pytest.approx(update(alone)["train/loss"], abs=1e-5)
    np.testing.assert_array_equal(*map(weights, process_group))
    np.testing.assert_allclose(weights(process_group[0]), weights(alone), atol=1e-5)


def test_a_parameter_that_one_peer_alone_reaches_moves_in_both():
    process_group = [build(PPO, noise(seeds=seeds), **ONE_STEP) for seeds in ([0, 1], [2, 3])]
    for model in process_group:
        for name in ("rare", "unused"):
            model.policy.register_parameter(name, torch.nn.Parameter(torch.zeros(1)))
        model.policy.optimizer = torch.optim.Adam(model.policy.parameters())
        collect(model)
    process_group[1].policy.value_net.register_forward_hook(
        lambda layer, inputs, values: values + process_group[1].policy.rare
    )
    process_group[0].process_group = process_group[1].process_group = TwoThreads()
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(update, process_group))
    np.testing.assert_array_equal(*map(weights, process_group))
    assert process_group[0].policy.rare != 0
    assert process_group[0].policy.unused.grad is None
