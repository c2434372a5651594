"""Tells apart parts that have the same name, in a task and in an RLGym env alike."""

from collections.abc import Iterable


def numbered(names: Iterable[str], *reserved: str) -> list[str]:
    """The second `name` is `name_2`."""
    taken = dict.fromkeys(reserved)
    for name in names:
        label, number = name, 1
        while label in taken:
            number += 1
            label = f"{name}_{number}"
        taken[label] = None
    return list(taken)[len(reserved) :]
