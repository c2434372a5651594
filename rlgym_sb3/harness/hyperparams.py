"""Finds and reads hyperparams/<algo>.yml."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from rlgym_sb3.errors import UsageError
from rlgym_sb3.shipped import shipped_folder
from rlgym_sb3.validation import describe
from rlgym_sb3.yaml_file import read_yaml

S = TypeVar("S", bound=BaseModel)


def shipped_file(algo: str) -> Path:
    return shipped_folder("hyperparams") / f"{algo}.yml"


def read_entry(file: Path, env_id: str, schema: type[S]) -> tuple[str, S]:
    """The entry for `env_id`, or else the one called `default`, and which of the two that was."""
    entries = read_yaml(file)
    if not isinstance(entries, dict):
        raise UsageError(f"{file} must map env ids to their settings")
    key = env_id if env_id in entries else "default"
    if key not in entries:
        raise UsageError(f"{file} has no entry for {env_id!r} and none called 'default'; it has {list(entries)}")
    if not isinstance(entries[key], dict):
        raise UsageError(f"{file}: {key} must be followed by indented `key: value` lines")
    try:
        return key, schema.model_validate(entries[key])
    except ValidationError as error:
        raise UsageError(f"{file}: {key}: {describe(error, schema)}") from None
