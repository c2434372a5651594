import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlgym_sb3 import Task, _core
from rlgym_sb3.drop_ins import RocketSimEngine
from rlgym_sb3.tasks.actions import Continuous, MultiDiscrete
from rlgym_sb3.twins.actions import ContinuousAction, MultiDiscreteAction, lookup_masks
from tests.playing import IDLE
from tests.real_play import histories, rows, states


def both_controls(part, action):
    twin = part.to_rlgym().parse_actions({"a": np.array(action)}, None, {})["a"]
    return twin, _core.controls_of(json.dumps(part.for_core()), np.array([action], np.float32))


@given(data=st.data(), bins=st.integers(2, 255))
def test_multi_discrete_controls_agree(data, bins):
    action = data.draw(st.tuples(*[st.integers(0, bins - 1)] * 5, *[st.integers(0, 1)] * 3))
    np.testing.assert_array_equal(*both_controls(MultiDiscrete(bins=bins), action))


@given(action=st.tuples(*[st.floats(-1, 1, width=32)] * 8), gain=st.floats(0.01, 100))
def test_continuous_controls_agree(action, gain):
    np.testing.assert_array_equal(*both_controls(Continuous(gain=gain), action))


def test_what_the_controls_are():
    [steps], _ = both_controls(MultiDiscrete(bins=5), [0, 1, 2, 3, 4, 1, 0, 1])
    assert steps.tolist() == [-1, -0.5, 0, 0.5, 1, 1, 0, 1]
    [scaled], _ = both_controls(Continuous(gain=2), [-1, -0.25, 0, 0.25, 0.75, -0.5, 0, 0.01])
    assert scaled.tolist() == [-1, -0.5, 0, 0.5, 1, 0, 0, 1]


@pytest.mark.parametrize(
    ("parser", "action"),
    [
        (MultiDiscreteAction(), [3, 0, 0, 0, 0, 0, 0, 0]),
        (MultiDiscreteAction(), [0, 0, 0, 0, 0, 0, 0, -1]),
        (MultiDiscreteAction(), [0.5] * 8),
        (ContinuousAction(), [np.nan] * 8),
        (ContinuousAction(), [0] * 7),
    ],
)
def test_a_parser_refuses_an_action_outside_its_space(parser, action):
    with pytest.raises(ValueError, match="The action of agent 'a'"):
        parser.parse_actions({"a": np.array(action)}, None, {})


@pytest.mark.parametrize("tick_skip", [1, 5])
@pytest.mark.parametrize("action", ["lookup", {"multi_discrete": 5}, {"continuous": 3}])
def test_a_task_and_its_rlgym_env_play_alike_on_the_same_physics(make, action, tick_skip):
    task = Task(action=action, tick_skip=tick_skip, starts="random", team_size="2v1")
    env, twin = make(task, 1, seed=0), task.to_rlgym(RocketSimEngine())
    env.reset()
    twin.reset()
    twin.set_state(env.get_attr("state", 0)[0])
    env.action_space.seed(0)
    for _ in range(60):
        actions = np.array([env.action_space.sample() for _ in range(3)])
        expected = twin.step(dict(zip(twin.agents, actions.reshape(3, -1), strict=True)))[0]
        np.testing.assert_allclose(env.step(actions)[0], rows(expected), atol=1e-4)
    assert twin.state.tick_count == 60 * tick_skip


def test_lookup_masks_agree_and_always_allow_waiting():
    steps = [step for history in histories(team_size=2) for step in history]
    for step in steps:
        np.testing.assert_array_equal(rows(lookup_masks(step.state, {})), step.masks)
    masks = np.concatenate([step.masks for step in steps])
    assert masks[:, IDLE].all()
    assert {1, 90} < set(masks.sum(axis=1))


def test_multi_discrete_masks_agree(make):
    env, seen = make(Task(team_size=2, action={"multi_discrete": 4}), 1), set()
    env.reset()
    for state in states()[::10]:
        env.env_method("set_state", state, indices=0)
        np.testing.assert_array_equal(rows(MultiDiscreteAction(4).action_masks(state, {})), env.action_masks())
        seen |= set(map(bytes, env.action_masks()))
    assert len(seen) == 4
