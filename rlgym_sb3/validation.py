"""Turns pydantic's findings into short messages that name the key."""

from collections.abc import Sequence
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from rlgym_sb3.errors import unknown_name


def describe(error: ValidationError, model: type[BaseModel]) -> str:
    """Every mistake that validating `model` found, on one line."""
    mistakes = []
    for finding in error.errors():
        path, message = finding["loc"], finding["msg"]
        if finding["type"] == "extra_forbidden":
            path, message = path[:-1], unknown_name("key", path[-1], _keys_at(model, path[:-1]))
        elif finding["type"] == "value_error":
            message = str(finding["ctx"]["error"])
        elif finding["type"] != "missing":
            message = f"{message[0].lower()}{message[1:]}, not {finding['input']!r}"
        mistakes.append(f"{'.'.join(map(str, path))}: {message}" if path else message)
    return "; ".join(mistakes)


def _keys_at(model: type[BaseModel], path: Sequence[int | str]) -> list[str]:
    for key in path:
        if field := model.model_fields.get(str(key)):
            options: tuple[Any, ...] = (field.annotation, *get_args(field.annotation))
            model = next((option for option in options if hasattr(option, "model_fields")), model)
    return list(model.model_fields)
