"""Finds a run's entry in hyperparams/<algo>.yml or in the user's file, and lays flags over it."""

import reprlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from rlgym_sb3.common.credentials import with_credentials
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.importing import import_location, locate
from rlgym_sb3.common.installation import shipped_folder
from rlgym_sb3.common.validation import as_usage_error
from rlgym_sb3.common.yaml_file import read_yaml
from rlgym_sb3.training.config.references import as_data
from rlgym_sb3.training.config.settings import S, overridden
from rlgym_sb3.training.config.values import unpack

IN_THE_FLAGS = "in the flags"
"""The `place` of an error that the flags alone have caused."""


class Entry(NamedTuple):
    place: str
    """Its file and key, for messages."""
    content: dict[str, Any]


def shipped_file(algo: str) -> Path:
    return shipped_folder("hyperparams") / f"{algo}.yml"


def shipped_entries(algo: str) -> dict[str, dict[str, Any]]:
    with suppress(UsageError):  # An edit in a checkout may have broken a file that this run does not use.
        if isinstance(entries := read_yaml(shipped_file(algo)), dict):
            return {env_id: entry for env_id, entry in entries.items() if isinstance(entry, dict)}
    return {}


def read_entry(source: str | Path, keys: Sequence[str]) -> Entry:
    """The first of `keys` that is there. `source` is YAML, or a Python file or module with a dict `hyperparams`."""
    if str(source).endswith(".py") or names_a_module(source):
        entries = as_data(getattr(import_location(str(source)), "hyperparams", None))
    else:
        entries = read_yaml(source := locate(source))
    if not isinstance(entries, dict):
        raise UsageError(f"{source} must map env ids to their settings; a Python file does so in `hyperparams`")
    if (key := next((key for key in keys if key in entries), None)) is None:
        raise UsageError(f"{source} has no entry for {keys[0]!r}, and none called 'default'")
    if not isinstance(entries[key], dict):
        raise UsageError(f"{source}: {key} must have its settings indented below it")
    return Entry(f"{source}: {key}", with_credentials(entries[key]))


def with_flags(content: Mapping[str, Any], flags: Mapping[str, Any]) -> dict[str, Any]:
    """A key such as `reward_weights.touch` changes one item of a dict."""
    content = overridden(content, {key: value for key, value in flags.items() if "." not in key})
    for path, value in flags.items():
        key, dot, item = path.partition(".")
        if dot:
            try:
                items = unpack(content.get(key) or {})
            except ValueError as error:
                raise UsageError(str(error), key=key) from None
            if key == "normalize" and not (isinstance(items, dict) and items):
                items = dict.fromkeys(("norm_obs", "norm_reward"), bool(items))
            if not isinstance(items, dict):
                raise UsageError(f"{key} is {reprlib.repr(items)}, which has no items to change", key=path)
            content[key] = {**items, item: value}
    return content


def validated(schema: type[S], entry: Entry, flags: Mapping[str, Any]) -> S:
    """A mistake is put down to the file or to the flags, whichever has it."""
    try:
        return schema.model_validate(with_flags(entry.content, flags))
    except ValidationError as error:
        mistake = as_usage_error(error, schema, entry.place)
    if flags:
        try:
            schema.model_validate(entry.content)
        except ValidationError as error:
            if as_usage_error(error, schema).detail != mistake.detail:
                mistake.place = f"{entry.place}, with the flags"
        else:
            mistake.place = IN_THE_FLAGS
    raise mistake


def names_a_module(source: str | Path) -> bool:
    parts = str(source).split(".")
    is_name = all(part.isidentifier() for part in parts) and parts[-1].lower() not in ("yml", "yaml")
    return is_name and not locate(source).is_file()
