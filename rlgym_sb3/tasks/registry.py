"""The tasks that have an id."""

from rlgym_sb3.errors import UsageError, unknown_name
from rlgym_sb3.tasks.task import Task


def _soccar(team_size: int) -> Task:
    return Task(
        team_size=team_size,
        observation="relative",
        rewards={
            "goal": 10,
            "touch": 0.05,
            "goal_directed_touch": 2,
            "speed_to_ball": 0.1,
            "face_ball": 0.01,
            "ball_to_goal": 0.2,
        },
        starts={"kickoff": 0.3, "random": 0.7},
        timeout=120,
        no_touch_timeout=15,
    )


TASKS = {
    "Quickstart1v1-v0": Task(team_size=1),
    "Quickstart2v2-v0": Task(team_size=2),
    "Soccar1v1-v0": _soccar(1),
    "Soccar2v2-v0": _soccar(2),
    "Soccar3v3-v0": _soccar(3),
}


def find_task(task_id: str) -> Task:
    if task_id not in TASKS:
        raise UsageError(unknown_name("task", task_id, TASKS))
    return TASKS[task_id].model_copy(deep=True)
