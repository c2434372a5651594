import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rlgym.rocket_league.common_values import BOOST_LOCATIONS

from rlgym_sb3 import Task
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.tasks.observations import Entities
from tests.real_play import RARE_MOMENTS, histories, moments_in
from tests.twins.test_observations import assert_twin_agrees


def test_the_twin_agrees_through_every_rare_moment():
    part = Entities(padding=3, pads=True)
    played = histories(team_size=["2v2", "3v1", "0v1"], observation=[part])
    assert moments_in(played) == {*RARE_MOMENTS, "pad", "goal"}
    assert_twin_agrees(part, [history[::3] for history in played])


@settings(max_examples=15)
@given(teams=st.tuples(st.integers(0, 5), st.integers(1, 5)), pads=st.booleans(), seed=st.integers(0, 100))
def test_the_rows_keep_the_contract_of_attention(teams, pads, seed):
    [part] = Task(team_size=teams, observation=Entities(pads=pads)).padded_observation()
    [history] = histories(1, 10, seed, team_size=teams, observation=[part])
    assert_twin_agrees(part, [history])
    state, observations, *_ = history[-1]
    for car, table in zip(state.cars.values(), observations.reshape(-1, *part.entity_shape()), strict=True):
        is_present = table[:, 0] == 1
        assert not table[~is_present].any()
        assert (table[is_present, 1:6].sum(axis=1) == 1).all()
        kinds = [1, teams[car.team_num] - 1, teams[1 - car.team_num], 1, 34 * pads]
        assert table[:, 1:6].sum(axis=0).tolist() == kinds
        assert (table[0, 1], table[1, 4]) == (1, 1)
        body = car.inverted_physics if car.is_orange else car.physics
        np.testing.assert_allclose(table[0, 6:9] * 2300, body.position, atol=0.01)
        if pads:
            np.testing.assert_allclose(table[2:36, 6:8] * 2300, np.array(BOOST_LOCATIONS)[:, :2], atol=2.1)


def test_only_entities_have_an_entity_shape():
    task = Task(
        team_size=["1v1", "2v2"], observation=["default", "entities", {"entities": {"padding": 3, "pads": True}}]
    )
    assert [part.entity_shape() for part in task.padded_observation()] == [None, (5, 32), (41, 32)]


def test_a_padding_with_no_room_for_a_team_is_refused():
    with pytest.raises(UsageError, match="no room for a team of 3"):
        Task(team_size=3, observation={"entities": 2})
