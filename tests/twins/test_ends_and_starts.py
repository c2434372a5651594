import numpy as np
import pytest
from rlgym.rocket_league.state_mutators import FixedTeamSizeMutator, MutatorSequence

from examples.quickstart_env import build_env
from rlgym_sb3 import Task, check_hook
from rlgym_sb3.tasks import ends, starts
from tests.real_play import ALL_STARTS, rows


def too_high(state):
    return state.cars.position[..., 2] > 150


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "end",
    [ends.Goal(), ends.Timeout(seconds=1.3), ends.NoTouch(seconds=2), ends.FirstTouch(), ends.BallLanded()],
    ids=lambda end: end.label(),
)
def test_an_ends_twin_is_met_on_the_same_steps(end):
    assert check_hook(end, end.to_rlgym(), Task(starts=ALL_STARTS), steps=200).largest_difference == 0


@pytest.mark.filterwarnings("error")
def test_an_end_hooks_twin_is_met_for_the_same_cars():
    assert check_hook(too_high, ends.Hook(too_high).to_rlgym(), steps=200).largest_difference == 0


@pytest.mark.parametrize("name", [*ALL_STARTS, "air", "wall", "dribble"])
def test_a_starts_twin_draws_like_it_in_a_stock_env(make, name):
    np.random.seed(0)
    stock = build_env()
    stock.state_mutator = MutatorSequence(FixedTeamSizeMutator(1, 1), starts.Start.members()[name]().to_rlgym())
    theirs = np.concatenate([rows(stock.reset()) for _ in range(500)])
    ours = make(Task(starts=name), 500, seed=0).reset()
    spread = np.maximum(ours.std(axis=0), 1e-3)
    assert (np.abs(ours.mean(axis=0) - theirs.mean(axis=0)) < 0.3 * spread).all()
    assert (np.abs(ours.std(axis=0) - theirs.std(axis=0)) < 0.3 * spread).all()


def test_a_shifted_kickoff_fills_a_square_around_each_spot_in_both_back_ends(make):
    task = Task(starts={"kickoff": {"shift": 100}})
    for env in (task, task.to_rlgym):
        env = make(env, 8, n_workers=0, seed=0)
        seen = np.concatenate([env.reset() for _ in range(50)]) * 2300
        spots = np.array([(2048, -2560), (-2048, -2560), (256, -3840), (-256, -3840), (0, -4608)])
        nearest = spots[np.linalg.norm(seen[:, None, 52:54] - spots, axis=-1).argmin(axis=1)]
        for offsets in (seen[:, :2], seen[:, 52:54] - nearest):
            np.testing.assert_allclose([offsets.min(axis=0), offsets.max(axis=0)], [[-97, -97], [97, 97]], atol=3.01)
        assert abs(np.corrcoef(seen[:, 0], (seen[:, 52:54] - nearest)[:, 0])[0, 1]) < 0.15


def test_a_starts_twin_says_that_it_needs_cars():
    stock = build_env()
    stock.state_mutator = starts.Random().to_rlgym()
    with pytest.raises(ValueError, match="Put a team-size mutator before it"):
        stock.reset()
