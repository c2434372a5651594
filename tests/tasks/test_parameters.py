import numpy as np
import pytest

from rlgym_sb3 import Task
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.tasks import rewards
from rlgym_sb3.tasks.parameters import parameters_of, with_parameters


def counted(state, scale):
    steps = state.memory("steps")
    steps += 1
    return scale * steps


TASK = Task(
    team_size=2,
    rewards=["face_ball", "speed_to_ball", rewards.Hook(counted, kwargs={"scale": 1})],
    starts="aerial",
    ends=[{"timeout": 20}],
)


def test_every_parameter_can_be_set_to_its_own_value_and_changes_only_itself():
    before = parameters_of(TASK)
    assert with_parameters(TASK, before) == TASK
    for name, value in {"starts.aerial.height.high": 1234, "ends.timeout.seconds": 3}.items():
        assert parameters_of(with_parameters(TASK, {name: value})) == before | {name: value}


def test_a_running_env_goes_on_as_one_that_was_built_with_the_new_values(make):
    values = {"team_spirit": 0.5, "rewards.speed_to_ball.team_spirit": 1, "rewards.counted.kwargs.scale": 3}
    values["ends.timeout.seconds"] = 0.2
    changed, built = (make(task, 1, seed=0) for task in (TASK, with_parameters(TASK, values)))
    for env in (changed, built):
        env.reset()
        env.step(np.arange(4))
    assert not np.array_equal(changed.reward_terms()["face_ball"], built.reward_terms()["face_ball"])
    changed.set_task_parameters(values)
    for is_last in (False, True):
        (_, paid, dones, _), (_, expected, _, _) = (env.step(np.arange(4)) for env in (changed, built))
        np.testing.assert_array_equal(paid, expected)
        assert dones.tolist() == [is_last] * 4
    terms = changed.reward_terms()
    assert terms["counted"].tolist() == [9] * 4
    assert terms["speed_to_ball"][0] == pytest.approx(terms["speed_to_ball"][1], abs=1e-6)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"rewards.face_bal.team_spirit": 1}, "Did you mean 'rewards.face_ball.team_spirit'"),
        ({"rewards.face_ball.weight": 1}, "reward_weights"),
        ({"starts.aerial.height": 500}, "is a range"),
        ({"starts.aerial.height.high": 1}, "starts.aerial"),
        ({"ends.timeout.seconds": 1, "team_spirit": 2}, "rewards.face_ball.*team_spirit"),
        ({"team_spirit": float("nan")}, "finite"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(make, values, message):
    env = make(TASK, 1)
    with pytest.raises(UsageError, match=message):
        env.set_task_parameters(values)
    assert env.task_parameters() == parameters_of(TASK)
