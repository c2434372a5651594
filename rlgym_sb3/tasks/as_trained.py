"""Reads the task of a run that an earlier release began, as when `symmetric` left the parts beside it unreflected."""

from typing import Any

from rlgym_sb3.tasks.observations import with_reflection
from rlgym_sb3.tasks.task import Task


def brought_up_to_date(stored: dict[str, Any]) -> dict[str, Any]:
    """A result of `stored_task`, as this release would store the same task."""
    stored, parts = {"action_delay": 1} | stored, stored["observation"]
    if len(parts) == 1:
        return stored
    unreflected = {"reflects_other_parts": False}
    return stored | {"observation": [part | unreflected | part if part.get("symmetric") else part for part in parts]}


def as_trained(task: Task, stored: dict[str, Any]) -> Task:
    """`task`, with unreflected parts if the run that has `stored` had them and the task does not say otherwise."""
    if any(part.get("reflects_other_parts") is False for part in brought_up_to_date(stored)["observation"]):
        return task.replace(observation=with_reflection(task.observation, False))
    return task
