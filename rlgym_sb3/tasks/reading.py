"""Turns the ways in which people write parts, in Python and in YAML, into parts."""

import re
import reprlib
from collections.abc import Iterator, Mapping
from itertools import islice
from numbers import Real
from typing import Any

from rlgym.api import ActionParser, DoneCondition, ObsBuilder, RewardFunction, StateMutator

from rlgym_sb3.common.errors import UsageError, unknown_name
from rlgym_sb3.common.unique_names import numbered
from rlgym_sb3.tasks.part import P

MAX_PARTS = 256

_RLGYM_COMPONENTS = (ActionParser, DoneCondition, ObsBuilder, RewardFunction, StateMutator)
_NOTHING = object()


def read_parts(family: type[P], written: Any) -> tuple[P, ...]:
    """From one part, a list of parts, or a dict of parts and their settings."""
    return tuple(part for _, part in _read_all(family, written))


def read_labelled(family: type[P], written: Any) -> dict[str, P]:
    """The same, each under a label of its own. `{label: {"type": name}}` chooses one."""
    entries = _read_all(family, written)
    chosen = {label for label, _ in entries if label is not None}
    default_labels = iter(numbered((part.label() for label, part in entries if label is None), *chosen))
    parts: dict[str, P] = {}
    for label, part in entries:
        if label is None:
            label = next(default_labels)
        elif label in parts:
            raise UsageError(f"the label {label!r} is used twice")
        elif not re.fullmatch(r"\w[\w .-]{0,99}", label):  # It becomes a column of SB3's CSV, which quotes nothing.
            raise UsageError(f"a label is up to 100 letters, digits, spaces and _.-, not {label!r}")
        parts[label] = part
    return parts


def _read_all(family: type[P], written: Any) -> list[tuple[str | None, P]]:
    entries = list(islice(_entries(written), MAX_PARTS + 1))
    if len(entries) > MAX_PARTS:
        raise UsageError(f"there can be at most {MAX_PARTS}")
    is_weighted = "weight" in family.model_fields
    # `goal: false` leaves an end out. For a reward it is more likely a slip.
    return [_read_entry(family, key, value) for key, value in entries if is_weighted or value is not False]


def _entries(written: Any) -> Iterator[tuple[Any, Any]]:
    """Each part's key, and what follows it."""
    if written is None:
        raise UsageError("nothing follows it. Leave the key out for the default, or write [] for none.")
    for item in written if isinstance(written, list | tuple) else [written]:
        if isinstance(item, Mapping) and "type" in item:
            yield item["type"], {key: value for key, value in item.items() if key != "type"}
        elif isinstance(item, Mapping):
            yield from item.items()
        elif isinstance(item, list | tuple) and len(item) == 2:
            yield item[0], item[1]
        else:
            yield item, _NOTHING


def _read_entry(family: type[P], key: Any, value: Any) -> tuple[str | None, P]:
    if isinstance(key, str) and isinstance(value, family):
        return key, value
    if isinstance(key, str) and isinstance(value, Mapping) and "type" in value:
        return key, _read_part(
            family, value["type"], {name: setting for name, setting in value.items() if name != "type"}
        )
    if isinstance(key, str) and callable(value):
        return key, _read_part(family, value, _NOTHING)
    return None, _read_part(family, key, value)


def _read_part(family: type[P], key: Any, value: Any) -> P:
    members = family.members()
    hook = members.pop("hook", None)
    if isinstance(key, family):
        return key.replace(**_settings(type(key), value))
    if isinstance(key, _RLGYM_COMPONENTS) or (isinstance(key, type) and issubclass(key, _RLGYM_COMPONENTS)):
        raise UsageError(
            f"{getattr(key, '__name__', type(key).__name__)} is an RLGym component, which only an RLGym env can run. "
            "Task.from_rlgym converts stock ones, and a hook can take the place of your own."
        )
    if isinstance(key, str) and (glued := re.fullmatch(r"(\w+)\s*[:= ]\s*([-+.\d].*)", key)):
        raise UsageError(f"write '{glued[1]}: {glued[2]}', with a colon and a space, not {key!r}")
    if isinstance(key, str) and not (hook and ":" in key):
        if key not in members:
            raise UsageError(unknown_name(family.kind, key, members) + (", or module:function" if hook else ""))
        return members[key](**_settings(members[key], value))
    if isinstance(key, type) and key in members.values():
        return key(**_settings(key, value))  # type: ignore[no-any-return]
    if hook and (isinstance(key, str) or callable(key)):
        return hook(**{**_settings(hook, value), "function": key})
    raise UsageError(f"{reprlib.repr(key)} is no {family.kind}. Choose from: {', '.join(members)}")


def _settings(member: type[P], value: Any) -> dict[str, Any]:
    if isinstance(value, Mapping):
        return {str(name): setting for name, setting in value.items()}
    if value is _NOTHING or (member.shorthand != "weight" and (value is None or value is True)):
        return {}
    if member.shorthand is None:
        raise UsageError(f"{member.type_name()} takes its parameters by name, not {reprlib.repr(value)}")
    if "source" in member.model_fields and not isinstance(value, Real | None):
        return {"source": value}
    return {member.shorthand: value}
