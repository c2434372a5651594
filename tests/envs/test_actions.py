import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from rlgym_sb3.envs.argument_checks import ActionChecker

SPACES = [
    spaces.Discrete(4, start=-1),
    spaces.MultiDiscrete([2, 3]),
    spaces.MultiBinary(2),
    spaces.Box(np.float32([-1, 0]), np.float32([1, 2])),
]


@pytest.mark.parametrize("space", SPACES, ids=str)
@given(values=st.lists(st.integers(-2, 3), min_size=2, max_size=2))
def test_just_the_actions_in_the_space_pass(space, values):
    action = np.array(values if space.shape else values[0], space.dtype)
    check = ActionChecker(space, np.zeros(1, int))
    if space.contains(action):
        np.testing.assert_array_equal(check([action]), [action])
    else:
        with pytest.raises(ValueError, match="out of range"):
            check([action])


def test_a_rounding_error_at_a_bound_is_clipped_and_no_more():
    check = ActionChecker(spaces.Box(-1, 1, (1,)), np.zeros(1, int))
    assert check([[np.nextafter(np.float32(1), np.float32(2))]]) == 1
    with pytest.raises(ValueError, match="out of range"):
        check([[1.0001]])


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_an_unbounded_box_still_needs_finite_actions(value):
    with pytest.raises(ValueError, match="out of range"):
        ActionChecker(spaces.Box(-np.inf, np.inf, (1,)), np.zeros(1, int))([[value]])
