import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlgym_sb3 import Task
from rlgym_sb3.tasks.observations import FurtherCars
from tests.real_play import histories
from tests.twins.test_observations import assert_twin_agrees

pytestmark = pytest.mark.usefixtures("short_probe")


@settings(max_examples=10)
@given(padding=st.integers(2, 5), teams=st.tuples(st.integers(0, 5), st.integers(1, 5)), seed=st.integers(0, 100))
def test_the_twin_agrees_for_any_teams(padding, teams, seed):
    part = FurtherCars(padding=padding)
    assert_twin_agrees(part, histories(1, 30, seed, team_size=teams, observation=[part]), atol=2e-4)


@pytest.mark.parametrize("teams", ["3v3", "3v2"])
def test_it_has_the_cars_that_a_larger_compact_would_add(make, teams):
    parts = [{"compact": {"others": 3, "symmetric": True}}, "further_cars"]
    seen = make(Task(team_size=teams, observation=parts, starts="random"), 8, seed=0).reset()
    places = seen[:, 63:].reshape(len(seen), -1, 15)
    (_, second_mate, _, _, second, third), further = places[:, :6].swapaxes(0, 1), places[:, 6:]
    assert second.any(axis=1).all()
    np.testing.assert_allclose(further, np.stack([second, second_mate, third], axis=1), atol=1e-5)
