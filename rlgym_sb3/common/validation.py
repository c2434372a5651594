"""Checks settings at the edge, and turns pydantic's findings into short messages that name the key."""

import numbers
import reprlib
from collections.abc import Sequence
from typing import Annotated, Any, get_args

import numpy as np
from pydantic import BaseModel, BeforeValidator, ValidationError

from rlgym_sb3.common.errors import UsageError, unknown_name


def refuse_flag(value: Any) -> Any:
    """YAML reads yes, no, on and off as flags, which pydantic would take as 1 and 0."""
    if isinstance(value, bool | np.bool_):
        raise ValueError(f"should be a number, not {value}")
    return value


Real = Annotated[float, BeforeValidator(refuse_flag)]
Whole = Annotated[int, BeforeValidator(refuse_flag)]


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def is_whole(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def whole_number(name: str, value: Any, least: int) -> int | None:
    if value is None:
        return None
    if not is_whole(value) or value < least:
        raise UsageError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return int(value)


def require_version(title: object, version: Any, known: int) -> None:
    if version != known:
        raise UsageError(f"{title} has format_version {version!r:.20}, and this release reads {known}")


def flag(name: str, value: Any) -> bool | None:
    """Text such as "no" would count as true."""
    if value is not None and not isinstance(value, bool | np.bool_):
        raise UsageError(f"{name} must be True or False, not {value!r:.100}")
    return None if value is None else bool(value)


def describe(error: ValidationError, model: type[BaseModel]) -> str:
    """Every mistake that validating `model` found, on one line."""
    return str(as_usage_error(error, model))


def as_usage_error(error: ValidationError, model: type[BaseModel], place: str | None = None) -> UsageError:
    """Every mistake that validating `model` found. If there is only one, the error has its key."""
    mistakes = []
    for finding in error.errors():
        path, reason = finding["loc"], finding["msg"]
        if finding["type"] == "extra_forbidden":
            path, reason = path[:-1], unknown_name("key", path[-1], _keys_at(model, path[:-1]))
        elif finding["type"] == "value_error":
            reason = str(cause := finding["ctx"]["error"])
            if isinstance(cause, UsageError) and cause.key and not (path or cause.place):
                path, reason = (cause.key,), cause.reason
        elif finding["type"] != "missing":
            reason = f"{reason[0].lower()}{reason[1:]}, not {reprlib.repr(finding['input'])}"
        mistakes.append(UsageError(reason, key=".".join(map(str, path)) or None))
    if len(mistakes) == 1:
        return UsageError(mistakes[0].reason, place=place, key=mistakes[0].key)
    return UsageError("; ".join(map(str, mistakes)), place=place)


def _keys_at(model: type[BaseModel], path: Sequence[int | str]) -> list[str]:
    for key in path:
        if field := model.model_fields.get(str(key)):
            options: tuple[Any, ...] = (field.annotation, *get_args(field.annotation))
            model = next((option for option in options if hasattr(option, "model_fields")), model)
    return list(model.model_fields)
