from functools import partial

import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from torch import nn

from rlgym_sb3.agents.policy.layers import ResidualBlock
from rlgym_sb3.algorithms.ppo import dense


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    rows=st.integers(1, 70),
    widths=st.lists(st.integers(1, 70), min_size=2, max_size=4),
    activation=st.sampled_from([nn.ReLU, nn.Tanh, nn.ELU, nn.Identity, partial(nn.LeakyReLU, inplace=True)]),
    is_strided=st.booleans(),
)
def test_outputs_and_gradients_are_those_of_the_layers(rows, widths, activation, is_strided):
    torch.manual_seed(rows)
    network = nn.Sequential(
        *(own for n in range(len(widths) - 1) for own in (nn.Linear(*widths[n : n + 2]), activation()))
    )
    inputs = (torch.randn(widths[0], rows).t() if is_strided else torch.randn(rows, widths[0])).requires_grad_()
    results = []
    for outputs in (dense.run_layers(network, inputs), network(inputs)):
        loss = outputs.sum() if is_strided else outputs.square().sum()
        results.append((outputs, torch.autograd.grad(loss, [inputs, *network.parameters()])))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


def test_onednn_is_used_where_it_is_preferred_unless_it_is_turned_off(monkeypatch):
    def is_used():
        return "Dense" in dense.run_layers([nn.Linear(16, 16)], torch.ones(4, 16)).grad_fn.name()

    assert is_used() == torch.backends.mkldnn.is_available()
    with monkeypatch.context() as patch:
        patch.setattr(dense, "PREFERS_ONEDNN", False)
        assert not is_used()
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    assert not is_used()


def test_onednn_reaches_the_linear_layers_within_any_module():
    torch.manual_seed(0)
    block, inputs = ResidualBlock(16, nn.ReLU), torch.randn(5, 3, 16, requires_grad=True)
    with torch.profiler.profile() as profile:
        found = dense.run_layers([block], inputs)
    assert sum(event.name == "_Dense" for event in profile.events()) == 2 * torch.backends.mkldnn.is_available()
    results = [
        (outputs, torch.autograd.grad(outputs.square().sum(), [inputs, *block.parameters()]))
        for outputs in (found, block(inputs))
    ]
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
