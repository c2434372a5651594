"""Finds what a user has changed in a run's settings, and makes sure that it takes effect."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from rlgym_sb3.harness.config.entries import Entry, validated, with_flags
from rlgym_sb3.harness.config.settings import MIXES, S, displaced_by

_ABSENT = object()


class Edited(NamedTuple):
    """One file's settings, as they were last seen and as they are."""

    before: Mapping[str, Any]
    now: Mapping[str, Any]


def merged(entry: Edited, config: Edited, conflicts: list[str], prefix: str = "") -> dict[str, Any]:
    """The config as it is, with each edit to the entry. Adds to `conflicts` what both have edited differently."""
    content = dict(config.now)
    for key in {**entry.before, **entry.now}:
        old, new, written, current = versions = [own.get(key, _ABSENT) for own in (*entry, *config)]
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
            yield f"{prefix}{key}", f"{prefix}{key}: {old} -> {new}"


def is_set_by_a_stage(path: str, settings: S, stage: int) -> bool:
    """Whether a change to this dotted key of the base would have no effect in that stage."""
    key, _, item = path.partition(".")
    for changes in (own.model_extra or {} for own in settings.stages[: stage + 1]):
        if key in displaced_by(changes) or (key in changes and (not item or key not in MIXES or item in changes[key])):
            return True
    return False


def with_flags_in_all_stages(settings: S, flags: Mapping[str, Any]) -> S:
    """For a new run, whose base has the flags: no stage changes what they have set."""
    content, whole = settings.stored(), {path: value for path, value in flags.items() if "." not in path}
    for stage in content["stages"]:
        for key in {*whole, *displaced_by(whole)}:
            stage.pop(key, None)
        for key, _, item in (path.partition(".") for path in flags.keys() - whole.keys()):
            if key in MIXES:
                stage.get(key, {}).pop(item, None)
    if "stages" in flags or content == settings.stored():
        return settings
    return validated(type(settings), Entry("in the flags", content), {})


def with_flags_in_stage(settings: S, flags: Mapping[str, Any], stage: int) -> S:
    """A flag wins over the stages so far too, so it is written into the present one."""
    hidden = {path: value for path, value in flags.items() if is_set_by_a_stage(path, settings, stage)}
    if not hidden:
        return settings
    content = settings.stored()
    content["stages"][stage] = with_flags(content["stages"][stage], hidden)
    return validated(type(settings), Entry("in the flags", content), {})


def without_weights(settings: S, terms: Collection[str], stage: int) -> S:
    """With these terms left to the env's own weights, until a later stage sets them."""
    content = settings.stored()
    for own in (content, *content["stages"][: stage + 1]):
        for term in terms:
            own.get("reward_weights", {}).pop(term, None)
    return validated(type(settings), Entry("the run's settings", content), {})


def _has_items(value: Any) -> bool:
    """A schedule is a dict too, but one value."""
    return isinstance(value, dict) and all(isinstance(name, str) for name in value)
