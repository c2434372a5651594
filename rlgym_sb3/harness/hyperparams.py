"""Finds and reads hyperparams/<algo>.yml."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from rlgym_sb3.errors import UsageError
from rlgym_sb3.validation import describe

S = TypeVar("S", bound=BaseModel)


def shipped_file(algo: str) -> Path:
    """A checkout's own file, which people edit, or else the copy in the installed package."""
    package = Path(__file__).parents[1]
    is_checkout = (package.parent / "rust_core").is_dir()
    return (package.parent if is_checkout else package) / "hyperparams" / f"{algo}.yml"


def read_entry(file: Path, env_id: str, schema: type[S]) -> tuple[str, S]:
    """The entry for `env_id`, or else the one called `default`, and which of the two that was."""
    try:
        with file.open("rb") as stream:
            entries = yaml.load(stream, _Loader)
    except OSError as error:
        raise UsageError(f"{file}: {error.strerror}") from None
    except yaml.YAMLError as error:
        raise UsageError(f"{file} is not valid YAML: {error}") from None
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


class _Loader(yaml.SafeLoader):
    """PyYAML would let the later of two equal keys win without a word."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen: set[Hashable] = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"the key {key.value!r} is repeated", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return node
