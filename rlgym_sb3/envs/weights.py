"""Checks a change of weights before any match has it, so that a mistake changes nothing."""

import math
from collections.abc import Mapping
from typing import Any

from rlgym_sb3.backends.base import Mix
from rlgym_sb3.common.errors import UsageError, unknown_name
from rlgym_sb3.common.validation import is_number
from rlgym_sb3.tasks.part import Hooked, Part

_LARGEST = 1e9
_NEEDS = {"rewards": "a CombinedReward", "starts": "rlgym-tools' WeightedSampleMutator"}


def checked_weights(
    mix: Mix, changes: Any, current: Mapping[str, float], parts: Mapping[str, Part]
) -> dict[str, float]:
    """`parts` are a task's, so that the hook or part that was a key there can be one here."""
    kind, least = ("reward term", -_LARGEST) if mix == "rewards" else ("start", 0.0)
    if not isinstance(changes, Mapping):
        raise UsageError(f"the weights must be a dict by name, such as {dict(current)}, not {changes!r:.200}")
    weights = {}
    for key, weight in changes.items():
        label = key if isinstance(key, str) else _label_of(key, parts, current)
        if not current:
            raise UsageError(f"this env has no weighted {mix} to change. An RLGym env needs {_NEEDS[mix]}.")
        if label not in current:
            raise UsageError(f"{unknown_name(kind, label, current)}. To bring one in later, start it at weight 0.")
        number = float(weight) if is_number(weight) else math.nan
        if not least <= number <= _LARGEST:
            raise UsageError(f"the weight of {label} must be a number from {least:g} to {_LARGEST:g}, not {weight!r}")
        weights[label] = number
    if mix == "starts" and weights and not any({**current, **weights}.values()):
        raise UsageError("at least one start needs a weight above 0")
    return weights


def _label_of(key: Any, parts: Mapping[str, Part], current: Mapping[str, float]) -> str:
    def is_it(part: Part) -> bool:
        if isinstance(key, Part):
            return type(key) is type(part) and key.replace(weight=1) == part.replace(weight=1)
        return isinstance(part, Hooked) and part.function == key

    labels = [label for label, part in parts.items() if is_it(part)]
    if len(labels) != 1:
        raise UsageError(f"{key!r:.200} does not single out one of {list(current)}: use its label")
    return labels[0]
