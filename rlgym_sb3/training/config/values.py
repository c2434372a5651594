"""The kinds of value that settings have."""

import math
import reprlib
from functools import partial
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, TypeAdapter, ValidationError

from rlgym_sb3.common.validation import Real, Whole
from rlgym_sb3.training.config.expressions import unpack

LINEAR = "lin_"
ENDLESS = "endless"
MOST_STEPS = 10**13

Count = Annotated[Whole, Field(ge=1)]
Steps = Annotated[Whole, Field(ge=0, le=MOST_STEPS)]
Finite = Annotated[Real, Field(allow_inf_nan=False)]
Number = Annotated[Finite, Field(ge=0)]
Positive = Annotated[Finite, Field(gt=0)]
Fraction = Annotated[Number, Field(le=1)]
Arguments = Annotated[dict[str, Any], BeforeValidator(lambda value: {} if value is None else unpack(value))]
Schedule = float | str | dict[int, float]
"""A constant, `lin_X`, or values at step counts with straight lines between them."""


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


class ScheduleReader(PlainValidator):
    """Marks the settings that can follow a schedule."""


def check(kind: TypeAdapter[Any], value: Any) -> Any:
    try:
        return kind.validate_python(value)
    except ValidationError as error:
        finding = error.errors()[0]
        if finding["type"] == "value_error":
            raise ValueError(finding["ctx"]["error"]) from None
        raise ValueError(f"{finding['msg'].removeprefix('Input ')}, not {reprlib.repr(value)}") from None


def _read_schedule(kind: TypeAdapter[Any], value: Any) -> Schedule | None:
    if isinstance(value, dict):
        points = {check(_STEPS, steps): check(kind, own) for steps, own in value.items()}
        if not points or len(points) < len(value) or None in points.values():
            raise ValueError("a schedule needs a number at each of one or more different step counts")
        return dict(sorted(points.items()))
    if isinstance(value, str):
        try:
            number = float(value.removeprefix(LINEAR))
        except ValueError:
            raise ValueError(f"should be a number, lin_ and a number, or {{steps: value}}, not {value!r:.50}") from None
        return f"{LINEAR}{check(kind, number)}" if value.startswith(LINEAR) else check(kind, number)
    constant: float | None = check(kind, value)
    return constant


def _scheduled(kind: Any) -> ScheduleReader:
    return ScheduleReader(partial(_read_schedule, TypeAdapter(kind)))


def _read_budget(value: Any) -> int | str:
    if value in (ENDLESS, "inf", math.inf):
        return ENDLESS
    if (steps := check(_STEPS, value)) < 1:
        raise ValueError(f"should be 1 or more, or {ENDLESS}, not {steps}")
    return int(steps)


def _read_classes(written: Any) -> list[dict[str, dict[str, Any]]]:
    entries = []
    for item in written if isinstance(written, list) else [] if written is None else [written]:
        [(name, arguments), *others] = item.items() if isinstance(item, dict) and item else [(item, None)]
        if others or not isinstance(name, str) or not isinstance(arguments, dict | None):
            raise ValueError(f"each entry is a dotted name, or one with its arguments indented: {reprlib.repr(item)}")
        entries.append({name: arguments or {}})
    return entries


_STEPS: TypeAdapter[int] = TypeAdapter(Steps)

ScheduledReal = Annotated[Any, _scheduled(Finite)]
ScheduledNumber = Annotated[Any, _scheduled(Number)]
ScheduledFraction = Annotated[Any, _scheduled(Fraction)]
ScheduledPositive = Annotated[Any, _scheduled(Positive)]
ScheduledOrNone = Annotated[Any, _scheduled(Positive | None)]
Budget = Annotated[Any, PlainValidator(_read_budget)]
Classes = Annotated[Any, PlainValidator(_read_classes)]
"""rl-zoo's form for wrappers and callbacks, read as a list of `{name: arguments}`."""
