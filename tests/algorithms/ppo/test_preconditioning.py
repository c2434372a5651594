import numpy as np
import pytest
import torch

from rlgym_sb3 import PPO
from rlgym_sb3.algorithms.ppo import preconditioning
from rlgym_sb3.algorithms.ppo.preconditioning import Matrix, Soap
from tests.algorithms.ppo.models import build, collect, noise, update, weights
from tests.algorithms.ppo.test_settings import layers_that_move

pytestmark = pytest.mark.filterwarnings("ignore:You have specified a mini-batch size")


def take_step(adam, weight, rate, precondition):
    soap = Soap([Matrix(weight, rate, momentum=0.9)] if precondition else [], adam.state)
    adam.step()
    soap.step()


def minimise(gradient_at, shape, steps, rate, precondition=True):
    weight = torch.zeros(shape, requires_grad=True)
    adam = torch.optim.Adam([weight], lr=0 if precondition else rate, betas=(0.9, 0.99))
    for _ in range(steps):
        weight.grad = gradient_at(weight.detach())
        take_step(adam, weight, rate, precondition)
    return weight.detach(), adam.state[weight]


def test_along_axes_that_are_already_principal_it_is_adam():
    target = torch.diag(torch.tensor([3.0, -0.2, 1.0]))
    ours, adams = (minimise(lambda weight: weight - target, (3, 3), 100, 0.01, own)[0] for own in (True, False))
    np.testing.assert_allclose(ours, adams, atol=1e-4)
    assert ours[0, 0] > 0.8


@pytest.mark.parametrize("seed", range(3))
def test_its_steps_are_even_along_slanted_axes_on_which_gradients_and_adams_steps_are_not(seed):
    torch.manual_seed(seed)
    rows, columns = (torch.linalg.qr(torch.randn(size, size)).Q for size in (6, 10))
    scales = torch.logspace(0, -1, 6).outer(torch.logspace(0, -1, 10))

    def unevenness(precondition):
        path = []

        def gradient_at(weight):
            path.append(rows.T @ weight @ columns)
            return rows @ (scales * torch.randn(6, 10)) @ columns.T

        minimise(gradient_at, (6, 10), 1500, 0.01, precondition)
        sizes = torch.stack(path[500:]).diff(dim=0).std(dim=0)
        return sizes.max() / sizes.min()

    assert unevenness(True) < 2
    assert unevenness(False) > 10


@pytest.mark.parametrize("steps", [500, 900])
def test_a_unit_that_dies_leaves_no_subnormal_numbers(monkeypatch, steps):
    monkeypatch.setattr(preconditioning, "_DECAY", 0.9)
    torch.manual_seed(0)
    scales = iter([torch.ones(4, 1)] * 10 + [torch.tensor([[0.0], [1], [1], [1]])] * steps)
    _, state = minimise(lambda _: torch.randn(4, 3) * next(scales), (4, 3), 10 + steps, 0.01)
    del state["exp_avg_sq"]
    for name, values in {**state, "squares of axes": state["row_axes"].double().square()}.items():
        assert not ((values != 0) & (values.abs() < torch.finfo().tiny)).any(), name


def test_it_changes_how_matrices_move_and_leaves_adams_moments_as_they_would_be():
    models = [collect(build(PPO, precondition=own, batch_size=1000, n_epochs=1)) for own in (True, False)]
    for model in models:
        update(model)
    ours, adams = (model.policy.optimizer.state_dict() for model in models)
    assert ours["param_groups"] == adams["param_groups"]
    for index, state in adams["state"].items():
        assert ("row_axes" in ours["state"][index]) == (state["exp_avg"].dim() == 2)
        for name, value in state.items():
            np.testing.assert_allclose(ours["state"][index][name], value, rtol=1e-5)
    for model in models:
        update(model)
    assert np.abs(weights(models[0]) - weights(models[1])).max() > 1e-3


def test_a_large_matrix_is_left_to_adam(monkeypatch):
    monkeypatch.setattr(preconditioning, "_MAX_DIMENSION", 20)
    model = build(PPO, precondition=True)
    assert layers_that_move(model) == {"0", "2", "action_net", "value_net"}
    shapes = {tuple(own.shape) for own, state in model.policy.optimizer.state.items() if "row_axes" in state}
    assert shapes == {(18, 16), (1, 16)}


def test_it_follows_the_critics_own_rate_and_leaves_frozen_layers():
    design = {"net_arch": {"pi": [], "vf": [8]}}
    model = build(PPO, precondition=True, learning_rate=0, critic_learning_rate=0.01, policy_kwargs=design)
    model.policy.value_net.requires_grad_(False)
    before = model.policy.mlp_extractor.value_net[0].weight.detach().clone()
    assert layers_that_move(model) == {"0"}
    assert not model.policy.mlp_extractor.value_net[0].weight.equal(before)


def test_a_loaded_model_takes_the_steps_that_the_saved_one_would(tmp_path):
    model = collect(build(PPO, precondition=True).learn(200))
    model.save(tmp_path / "model")
    loaded = PPO.load(tmp_path / "model", noise(), device="cpu")
    loaded.rollout_buffer = model.rollout_buffer
    loaded.set_logger(model.logger)
    update(model), update(loaded)
    np.testing.assert_allclose(weights(loaded), weights(model), atol=1e-6)


def test_turned_on_after_plain_steps_it_takes_no_leap():
    model = collect(build(PPO, batch_size=1000, n_epochs=1).learn(500))
    model.precondition, before = True, weights(model)
    update(model)
    assert 0 < np.abs(weights(model) - before).max() < 3 * model.learning_rate


def test_turned_off_and_on_again_it_forgets_the_gradients_of_before():
    weight = torch.zeros(2, 3, requires_grad=True)
    adam = torch.optim.Adam([weight], lr=0)
    for size, precondition in [(0.01, True)] * 50 + [(1.0, False)] * 50 + [(0.01, True)]:
        before, weight.grad = weight.detach().clone(), torch.full((2, 3), size)
        take_step(adam, weight, 0.1, precondition)
    assert 0 < (weight - before).abs().max() < 0.1


def test_a_ruined_update_is_reported_as_without_it():
    model = collect(build(PPO, precondition=True))
    model.rollout_buffer.advantages[:] = np.nan
    with pytest.raises(ValueError, match="made the weights NaN"):
        model.train()
