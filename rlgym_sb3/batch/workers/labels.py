"""Names for the parts of an RLGym env, which have none of their own."""

from collections.abc import Iterable
from typing import Any

from rlgym_sb3.twins.rewards import RewardTwin
from rlgym_sb3.twins.starts import StartTwin


def label_of(part: Any) -> str:
    return part.label if isinstance(part, RewardTwin | StartTwin) else type(part).__name__


def numbered(names: Iterable[str], *reserved: str) -> list[str]:
    """The second `name` is `name_2`, as in a task."""
    taken = dict.fromkeys(reserved)
    for name in names:
        label, number = name, 1
        while label in taken:
            number += 1
            label = f"{name}_{number}"
        taken[label] = None
    return list(taken)[len(reserved) :]
