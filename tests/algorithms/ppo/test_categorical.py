import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rlgym_sb3.algorithms.ppo.categorical import Categoricals


def test_draws_follow_the_probabilities_and_never_break_a_mask(device):
    torch.manual_seed(0)
    rows, chances = 200_000, [[0, 0.1, 0, 0.6, 0.3, 0], [0.25, 0.75]]
    flat = torch.tensor([*chances[0], *chances[1]], device=device)
    logits = torch.where(flat > 0, flat.log() + 3, 9).expand(rows, -1)
    categoricals = Categoricals([6, 2])
    noise = (
        categoricals.uniform_noise(rows) if device == "cpu" else categoricals.empty_noise(rows, device).exponential_()
    )
    actions, log_probs = categoricals.sample(logits, (flat > 0).expand(rows, -1), noise)
    first, second = actions.cpu().numpy().T
    joint = np.outer(*chances)
    counts = np.bincount(first * 2 + second, minlength=12).reshape(6, 2)
    assert (np.abs(counts - rows * joint) <= 4 * np.sqrt(rows * joint)).all()
    np.testing.assert_allclose(log_probs.exp().cpu(), joint[first, second], rtol=1e-5)


@pytest.mark.parametrize(("draw", "expected"), [(0.0, 1), (1 - 2**-24, 5)])
def test_the_extreme_random_numbers_draw_allowed_actions(draw, expected):
    logits = torch.randn(5000, 8, generator=torch.Generator().manual_seed(0))
    masks = torch.tensor([0, 1, 1, 0, 1, 1, 0, 0]).expand(5000, -1)
    assert Categoricals([8]).sample(logits, masks, torch.full((5000, 1), draw))[0].unique().tolist() == [expected]


@given(st.lists(st.integers(1, 40), min_size=1, max_size=3), st.sampled_from([0.1, 1, 100]), st.integers(0, 1000))
def test_log_probs_entropies_and_their_gradients_are_torchs(sizes, scale, seed):
    torch.manual_seed(seed)
    logits = (scale * torch.randn(5, sum(sizes), dtype=torch.float64)).requires_grad_()
    actions, mix = torch.stack([torch.randint(size, (5,)) for size in sizes], dim=1), torch.randn(2, 5)
    parts = [torch.distributions.Categorical(logits=part) for part in logits.split(sizes, dim=1)]
    expected = sum(
        torch.stack([part.log_prob(taken), part.entropy()]) for part, taken in zip(parts, actions.T, strict=True)
    )
    ours = torch.stack(Categoricals(sizes).log_prob_and_entropy(logits, None, actions))
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(*(torch.autograd.grad((part * mix).sum(), logits) for part in (ours, expected)))
