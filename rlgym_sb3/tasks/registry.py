"""The tasks that have an id."""

import re

import gymnasium

from rlgym_sb3.common.errors import UsageError, unknown_name
from rlgym_sb3.tasks.task import Task


def _soccar(team_size: int) -> Task:
    return Task(
        team_size=team_size,
        observation={"compact": {"symmetric": True}},
        rewards={
            "goal": 10,
            "touch": 0.05,
            "goal_directed_touch": {"weight": 2, "zero_sum": True},
            "speed_to_ball": 0.1,
            "face_ball": 0.01,
            "ball_to_goal": 0.2,
            "boost_pickup": {"weight": 0.5, "zero_sum": True},
            "boost_kept": {"weight": 0.015, "zero_sum": True},
        },
        starts={"kickoff": {"weight": 0.5, "shift": 300}, "random": 0.5},
        # Short episodes bring more kickoffs, which decide many duels, and more play with boost in the tank.
        ends=["goal", {"timeout": 16}],
    )


# The parts with no weight are for the shipped schedules, which bring them in late.
_SOCCAR_V1 = _soccar(1).replace(
    observation=[{"compact": {"symmetric": True, "reflects_other_parts": True}}, "details"],
    rewards={
        **_soccar(1).rewards,
        "aerial_touch": {"weight": 1, "zero_sum": True},
        "demolition": {"weight": 0.5, "zero_sum": True},
        "kickoff": {"weight": 0, "zero_sum": True},
    },
    # A set piece is over in a few seconds, so these cost little, and show the bot what it would seldom come upon.
    starts={
        "kickoff": {"weight": 0.25, "shift": 300},
        "exact_kickoff": {"type": "kickoff", "weight": 0.15},
        "random": 0.4,
        "dribble": 0.08,
        "aerial": 0.04,
        "save": 0.04,
        "wall": 0.04,
        "catch": {
            "type": "dribble",
            "weight": 0,
            "speed": (200, 1200),
            "offset": 25,
            "fall_seconds": (0, 1.3),
            "defended": 0.8,
        },
    },
    ends=["goal", {"timeout": 20}],
)


def _soccar_for_teams(team_size: int) -> Task:
    """Its observation begins with that of each smaller team, so `-i` can start from their bots."""
    return _SOCCAR_V1.replace(
        team_size=team_size,
        observation=[*_SOCCAR_V1.observation, {"further_cars": team_size}],
        starts={
            "kickoff": {"weight": 0.1, "shift": 300},
            "exact_kickoff": {"type": "kickoff", "weight": 0.2},
            "random": 0.58,
            "aerial": 0.04,
            "save": 0.04,
            "wall": 0.04,
        },
        # Rotating back takes time, and so does paying for a failure to do so.
        ends=["goal", {"timeout": 30}],
    )


_DRILL = Task(team_size="1v0", observation={"relative": {"padding": 0}})

TASKS = {
    "Quickstart1v1-v0": Task(team_size=1),
    "Quickstart2v2-v0": Task(team_size=2),
    "Soccar1v1-v0": _soccar(1),
    "Soccar2v2-v0": _soccar(2),
    "Soccar3v3-v0": _soccar(3),
    "Soccar1v1-v1": _SOCCAR_V1,
    "Soccar2v2-v1": _soccar_for_teams(2),
    "Soccar3v3-v1": _soccar_for_teams(3),
    "TouchBall-v0": _DRILL.replace(
        starts={"random": {"ball_speed": (0, 500), "airborne_ball": 0}},
        rewards={"touch": 10, "speed_to_ball": 0.1},
        ends=["first_touch", {"timeout": 8}],
        success="touch",
    ),
    "Shoot-v0": _DRILL.replace(
        starts="shot",
        rewards={"goal": 10, "goal_directed_touch": 2, "speed_to_ball": 0.03},
        ends=["goal", {"timeout": 6}],
        success="goal",
    ),
    "Save-v0": _DRILL.replace(
        starts="save",
        rewards={"save": 3, "concede": -5, "touch": 0.5, "speed_to_ball": 0.03},
        ends=["goal", {"timeout": 5}],
        success={"save": 1, "concede": -100},
    ),
    "Aerial-v0": _DRILL.replace(
        starts="aerial",
        rewards={"aerial_touch": {"weight": 40, "min_height": 350}, "speed_to_ball": 0.1, "in_air": 0.02},
        ends=["first_touch", "ball_landed", {"timeout": 5}],
        success={"aerial_touch": {"min_height": 350}},
    ),
}
_BUILT_IN = frozenset(TASKS)


def find_task(task_id: str) -> Task:
    if task_id not in TASKS:
        raise UsageError(unknown_name("task", task_id, TASKS))
    return TASKS[task_id].replace()


def is_built_in(task_id: str) -> bool:
    return task_id in _BUILT_IN


def register_task(task_id: str, task: Task) -> None:
    """Give a task an id in this process. A task with one car is also registered with Gymnasium.

    :param task_id: The id, such as "Dribble-v0". It replaces any task of yours that had it, and cannot be that of a
        built-in task.
    :param task: The task that the id stands for.
    """
    if not isinstance(task_id, str) or not re.fullmatch(r"\w[\w-]{0,99}", task_id):
        raise UsageError(f"a task's id is up to 100 letters, digits, _ and -, as in 'Dribble-v0', not {task_id!r}")
    if task_id in _BUILT_IN:
        raise UsageError(f"{task_id} is built in: choose another id")
    if not isinstance(task, Task):
        raise UsageError(f"register_task takes a Task, not {task!r:.200}. load_task reads one from a file.")
    entry_point = "rlgym_sb3.envs.gymnasium_env:GymnasiumEnv"
    is_one_car = set(map(sum, task.shapes())) == {1}
    if spec := gymnasium.registry.get(task_id):
        if spec.entry_point == entry_point:
            del gymnasium.registry[task_id]
        elif is_one_car:
            raise UsageError(f"Gymnasium has another env called {task_id}: choose another id")
    if is_one_car:
        try:
            gymnasium.register(task_id, entry_point, kwargs={"task": task.replace()})
        except gymnasium.error.Error as error:
            raise UsageError(str(error)) from None
    TASKS[task_id] = task.replace()
