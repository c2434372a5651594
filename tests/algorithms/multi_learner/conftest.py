import pytest
from greenlet import greenlet

from rlgym_sb3.algorithms.multi_learner import learner


@pytest.fixture(autouse=True)
def no_model_is_left_waiting():
    made = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(learner, "greenlet", lambda run: made.append(greenlet(run)) or made[-1])
        yield
    assert not any(made)  # One is true from its start until its end.
