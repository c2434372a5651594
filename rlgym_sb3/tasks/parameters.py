"""Names each number of a task that can change during a training, as in `rewards.touch.team_spirit`.

Observations and actions have none, since a policy depends on what they mean.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from rlgym_sb3.common.errors import UsageError, unknown_name
from rlgym_sb3.common.unique_names import numbered
from rlgym_sb3.common.validation import is_number
from rlgym_sb3.tasks.part import Part
from rlgym_sb3.tasks.task import Task

TEAM_SPIRIT = "team_spirit"
"""Stands for the team spirit of every reward term."""

_SPAN = ("low", "high")
_Place = tuple[str, str, str, str | None]
"""A task's setting, a part's label, one of its fields, and an item of that if it is a range or a hook's `kwargs`."""


def parameters_of(task: Task) -> dict[str, float]:
    return {name: value for name, _, value in _numbers(task)}


def spelled_out(task: Task, values: Mapping[str, Any]) -> dict[str, Any]:
    """With `team_spirit` given to each term that has no value of its own there."""
    values = dict(values)
    if TEAM_SPIRIT not in values:
        return values
    return dict.fromkeys((f"rewards.{label}.{TEAM_SPIRIT}" for label in task.rewards), values.pop(TEAM_SPIRIT)) | values


def with_parameters(task: Task, values: Mapping[str, float]) -> Task:
    """A whole number, such as a count of touches, takes the nearest whole value."""
    if not isinstance(values, Mapping):
        raise UsageError(f"the parameters must be a dict by name, such as {{'team_spirit': 0.3}}, not {values!r:.200}")
    places, parts = {name: place for name, place, _ in _numbers(task)}, _parts(task)
    changes: dict[tuple[str, str], dict[str, Any]] = {}
    for name, value in spelled_out(task, values).items():
        if name not in places:
            raise UsageError(_why_unknown(str(name), places))
        if not is_number(value) or not math.isfinite(value):
            raise UsageError(f"{name} must be a finite number, not {value!r:.200}")
        setting, label, field, item = places[name]
        changed = changes.setdefault((setting, label), {})
        now = changed.get(field, getattr(parts[setting][label], field))
        if item is None:
            changed[field] = round(value) if isinstance(now, int) else value
        elif isinstance(now, dict):
            changed[field] = now | {item: value}
        else:
            changed[field] = (value, now[1]) if item == _SPAN[0] else (now[0], value)
    for (setting, label), changed in changes.items():
        try:
            parts[setting][label] = parts[setting][label].replace(**changed)
        except UsageError as error:
            raise UsageError(f"{setting}.{label}: {error}") from None
    return task.replace(rewards=parts["rewards"], starts=parts["starts"], ends=list(parts["ends"].values()))


def _parts(task: Task) -> dict[str, dict[str, Part]]:
    ends = zip(numbered([end.label() for end in task.ends]), task.ends, strict=True)
    return {"rewards": dict(task.rewards), "starts": dict(task.starts), "ends": dict(ends)}


def _numbers(task: Task) -> Iterator[tuple[str, _Place, float]]:
    for setting, parts in _parts(task).items():
        for label, part in parts.items():
            if hasattr(part, "source"):  # Its numbers say which recorded states are read, which happens once.
                continue
            for field, value in vars(part).items():  # Iterating the part would skip some at their defaults.
                items: Any = [] if field == "weight" else [(None, value)]
                if isinstance(value, dict):
                    items = value.items()
                elif isinstance(value, tuple) and len(value) == len(_SPAN):
                    items = zip(_SPAN, value, strict=True)
                for item, number in items:
                    if is_number(number):
                        name = f"{setting}.{label}.{field}" + (f".{item}" if item else "")
                        yield name, (setting, label, field, item), float(number)


def _why_unknown(name: str, known: Mapping[str, _Place]) -> str:
    if name.endswith(".weight"):
        return f"{name}: weights have settings of their own, reward_weights and start_weights"
    if f"{name}.{_SPAN[0]}" in known:
        return f"{name} is a range: give {name}.{_SPAN[0]} or {name}.{_SPAN[1]}"
    return unknown_name("parameter", name, [TEAM_SPIRIT, *known])
