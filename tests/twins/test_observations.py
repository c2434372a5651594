import ast
import inspect
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rlgym.rocket_league.action_parsers import LookupTableAction

from rlgym_sb3.tasks.observations import Default, Hook, Relative
from rlgym_sb3.twins import actions, compact, observations
from rlgym_sb3.twins.actions import CONTROLS
from tests.real_play import RARE_MOMENTS, histories, moments_in, rows

TABLE = LookupTableAction.make_lookup_table()


def last_two_heights(state):
    steps = state.memory("steps")
    steps += 1
    return np.stack([state.cars.position[..., 2], state.previous.cars.position[..., 2], steps], axis=-1)


def assert_twin_agrees(part, played, atol=2e-5):
    for history in played:
        twin, agents, shared_info = part.to_rlgym(), list(history[0].state.cars), {}
        twin.reset(agents, history[0].state, shared_info)
        for step in history:
            shared_info[CONTROLS] = dict(zip(agents, TABLE[step.actions], strict=True))
            built = rows(twin.build_obs(agents, step.state, shared_info))
            np.testing.assert_allclose(built, step.observations, atol=atol, rtol=1e-6)
        assert twin.get_obs_space(agents[0]) == ("real", built.shape[1])


def test_the_relative_twin_agrees_through_every_rare_moment():
    played = histories(team_size=["2v2", "3v1", "0v1"], observation=[Relative()])
    assert moments_in(played) == {*RARE_MOMENTS, "pad", "goal"}
    assert_twin_agrees(Relative(), played)


SCALES = st.floats(-0.01, 0.01)
VECTORS = st.tuples(SCALES, SCALES, SCALES)


@settings(max_examples=20)
@given(
    part=st.builds(Relative, padding=st.sampled_from([0, 5]))
    | st.builds(Default, padding=st.sampled_from([0, 5]), pos_coef=VECTORS, lin_vel_coef=SCALES, boost_coef=SCALES),
    teams=st.tuples(st.integers(0, 5), st.integers(1, 5)),
    seed=st.integers(0, 100),
)
def test_twins_agree_for_any_parameters_and_teams(part, teams, seed):
    assert_twin_agrees(part, histories(1, 30, seed, team_size=teams, observation=[part]))


def test_a_hooks_twin_has_the_same_past():
    # The first match's state has been set, which is one more observation than RLGym makes.
    assert_twin_agrees(Hook(last_two_heights), histories(3, 50, observation=[last_two_heights])[1:])


@pytest.mark.parametrize("module", [actions, compact, observations])
def test_an_exported_bot_needs_nothing_of_this_package(module):
    nodes = list(ast.walk(ast.parse(inspect.getsource(module))))
    names = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    names += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    assert {name.partition(".")[0] for name in names} - sys.stdlib_module_names == {"numpy", "rlgym"}
