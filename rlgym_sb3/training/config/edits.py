"""Finds what a user has changed in a run's settings, and makes sure that it takes effect."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from rlgym_sb3.common.credentials import masked
from rlgym_sb3.training.config.entries import Entry, validated, with_flags
from rlgym_sb3.training.config.settings import MIXES, S, displaced_by

_ABSENT = object()


class Edited(NamedTuple):
    """One file's settings, as they were last seen and as they are."""

    before: Mapping[str, Any]
    now: Mapping[str, Any]


def merged(entry: Edited, config: Edited, conflicts: list[str], prefix: str = "") -> dict[str, Any]:
    """The config as it is, with each edit to the entry. Adds to `conflicts` what both have edited differently."""
    content = dict(config.now)
    for key in {**entry.before, **entry.now}:
        old, new, written, current = versions = [file.get(key, _ABSENT) for file in (*entry, *config)]
        if old == new:
            continue
        if all(map(_has_items, versions)):
            content[key] = merged(Edited(old, new), Edited(written, current), conflicts, f"{prefix}{key}.")
            continue
        if current not in (written, new):
            conflicts.append(f"{prefix}{key}")
        for gone in [key] if prefix else [key, *displaced_by({key: None if new is _ABSENT else new})]:
            content.pop(gone, None)
        if new is not _ABSENT:
            content[key] = new
    return content


def differences(before: Mapping[str, Any], now: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each dotted key that differs, with the change in words."""
    for key in {**before, **now}:
        old, new = before.get(key), now.get(key)
        if _has_items(old) and _has_items(new):
            yield from differences(old or {}, new or {}, f"{prefix}{key}.")
        elif old != new:
            yield f"{prefix}{key}", f"{prefix}{key}: {masked({key: old})[key]} -> {masked({key: new})[key]}"


def is_among(path: str, flags: Collection[str]) -> bool:
    """Whether the flags set this dotted key, or the whole dict that has it."""
    return path in flags or path.partition(".")[0] in flags


def setting_at(content: Mapping[str, Any], path: str) -> Any:
    """The value at a dotted key, or None."""
    key, dot, item = path.partition(".")
    value = content.get(key)
    return (value.get(item) if isinstance(value, dict) else None) if dot else value


def with_flags_in_all_stages(settings: S, flags: Mapping[str, Any]) -> S:
    """For a new run, whose base has the flags: no stage changes what they have set."""
    return settings if "stages" in flags else out_of_stages(settings, flags, len(settings.stages))


def out_of_stages(settings: S, changes: Mapping[str, Any], last_stage: int) -> S:
    """With the base's value for each of these dotted keys in force, up to and in that stage."""
    content, whole = settings.stored(), {path: value for path, value in changes.items() if "." not in path}
    for stage in content["stages"][: last_stage + 1]:
        taken_out = {*whole, *displaced_by(whole)} - {"name", "until"}
        if taken_out & stage.keys() & {"rollout_steps", "n_steps"}:
            taken_out.add("min_envs")  # That many matches suit only the stage's own rollouts.
        for key in taken_out:
            stage.pop(key, None)
        for key, _, item in (path.partition(".") for path in changes.keys() - whole.keys()):
            if key in MIXES and stage.get(key):
                stage[key] = {name: value for name, value in stage[key].items() if name != item}
    if content == settings.stored():
        return settings
    return validated(type(settings), Entry("the run's settings", content), {})


def changed(settings: S, changes: Mapping[str, Any]) -> S:
    """:param changes: By dotted keys."""
    return validated(type(settings), Entry("the run's settings", with_flags(settings.stored(), changes)), {})


def _has_items(value: Any) -> bool:
    """A schedule is a dict too, but one value."""
    return isinstance(value, dict) and all(isinstance(name, str) for name in value)
