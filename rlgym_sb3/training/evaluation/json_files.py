"""Reads and writes the JSON files of an evaluation's folder."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from rlgym_sb3.common.atomic_files import write_whole
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.validation import is_whole

M = TypeVar("M", bound=BaseModel)
"""A schema whose `format_version` has the latest as its default."""


def read_json(file: Path, schema: type[M]) -> M | None:
    """None if it is missing or damaged. Earlier versions have fewer keys, and need only the schema's defaults."""
    try:
        content = json.loads(file.read_bytes())
    except (FileNotFoundError, IsADirectoryError, ValueError, RecursionError):
        return None
    version = content.pop("format_version", None) if isinstance(content, dict) else None
    if version is None or not is_whole(version):
        return None
    if not 1 <= version <= (latest := schema.model_fields["format_version"].default):
        raise UsageError(f"{file} has format_version {version}, and this release reads up to {latest}")
    try:
        return schema.model_validate(content)
    except ValueError:
        return None


def write_json(file: Path, stored: BaseModel) -> None:
    with write_whole(file) as draft:
        draft.write_text(json.dumps(stored.model_dump(mode="json"), indent=2), "utf-8")
