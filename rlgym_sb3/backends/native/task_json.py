"""A task as the Rust core reads it."""

import json
from collections.abc import Sequence

from rlgym_sb3.tasks.observations import reflects_all
from rlgym_sb3.tasks.task import Task


def core_form(task: Task, observation_sizes: Sequence[int]) -> str:
    """`observation_sizes` has one for each part. The core needs those of the hooks."""
    observations = zip(task.padded_observation(), observation_sizes, strict=True)
    return json.dumps(
        {
            "tick_skip": task.tick_skip,
            "observations": [{**part.for_core(), "size": size} for part, size in observations],
            "reflects_all_parts": reflects_all(task.padded_observation()),
            "action": task.action.for_core(),
            "terms": [part.for_core() for part in (*task.rewards.values(), *task.success.values())],
            "rewarded_terms": len(task.rewards),
            "starts": [part.for_core() for part in task.starts.values()],
            "ends": [part.for_core() for part in task.ends],
            "hitboxes": task.hitbox,
            **dict(task.mutators),
        }
    )
