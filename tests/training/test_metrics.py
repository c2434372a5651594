"""What the setting `metrics` sees."""

import numpy as np
import pytest

from rlgym_sb3 import Task
from rlgym_sb3.common.errors import UsageError
from tests.training.runs import column, start

pytestmark = pytest.mark.usefixtures("short_probe")


def about_to_score(state):
    """The ball is in the net after four steps."""
    state.ball.position, state.ball.linear_velocity = (0, 4750, 300), (0, 2000, 0)


TASK = Task(starts=about_to_score)
# It has no hook, and an episode of four steps too.
PLAIN_TASK = Task(team_size=["1v1", "2v2"], observation="compact", ends={"timeout": 0.25})


def build_env():
    return TASK.to_rlgym()


def of_a_task(state):
    steps = state.memory("steps", per_car=False)
    steps += 1
    is_over = (state.is_terminated | state.is_truncated)[:, 0]
    return {
        "goal": state.goal_scored,
        "ticks": state.tick_count - state.previous.tick_count,
        "length": steps[is_over],
        "last_tick": np.where(is_over, state.tick_count, np.nan),
    }


def of_a_factory(state, shared_info):
    return {"goal": state.goal_scored}


@pytest.mark.parametrize(("task", "goals"), [("TASK", 0.25), ("PLAIN_TASK", 0)])
def test_a_tasks_metrics_see_an_episodes_last_step_with_previous_and_memory(tmp_path, task, goals):
    run = start(tmp_path, f"metrics: '{__name__}:of_a_task', batch_size: 32", env=f"{__name__}:{task}")
    found = {name: set(column(run, f"metrics/{name}")) for name in ("goal", "ticks", "length", "last_tick")}
    assert found == {"goal": {goals}, "ticks": {8}, "length": {4}, "last_tick": {32}}


def test_a_factorys_metrics_see_an_episodes_last_step(tmp_path):
    run = start(tmp_path, f"metrics: '{__name__}:of_a_factory'", env=f"{__name__}:build_env")
    assert set(column(run, "metrics/goal")) == {0.25}


def test_a_function_that_a_task_cannot_call_is_refused_before_training(tmp_path):
    with pytest.raises(UsageError, match=r"called with a BatchState.*shared_info"):
        start(tmp_path, f"metrics: '{__name__}:of_a_factory'")
