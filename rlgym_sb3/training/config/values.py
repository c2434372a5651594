"""The kinds of value that settings have, and how a setting declares its flag."""

import math
import reprlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from functools import cache
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, TypeAdapter, ValidationError

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.expressions import read_expression
from rlgym_sb3.common.validation import Real, Whole

ENDLESS = "endless"
MOST_STEPS = 10**13
SEED_LIMIT = 2**32  # SB3 hands the seed to np.random.seed

_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)

Count = Annotated[Whole, Field(ge=1)]
Steps = Annotated[Whole, Field(ge=0, le=MOST_STEPS)]
Finite = Annotated[Real, Field(allow_inf_nan=False)]
Number = Annotated[Finite, Field(ge=0)]
Positive = Annotated[Finite, Field(gt=0)]
Fraction = Annotated[Number, Field(le=1)]
Arguments = Annotated[dict[str, Any], BeforeValidator(lambda value: {} if value is None else unpack(value))]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


class Section(Enum):
    """The sections of `--help`, in their order."""

    PLAYERS = "who plays"
    GAME = "what is played"
    DISPLAY = "how it is shown (by default in a window)"
    SUBJECT = "what to train"
    START = "where to start"
    SAVING = "saving"
    EVALUATION = "evaluation"
    OBJECTIVE = "what a study looks for"
    SEARCH = "how a study searches"
    ALONG_A_RUN = "tuning along a run"
    STUDY = "where a study is kept"
    MACHINE = "the machine"
    LOGGING = "logging"


@dataclass(frozen=True)
class Flag:
    """Annotates a setting or a parameter that has a flag. That takes its name, type, default and meaning from it.

    :param alias: The flag's short form, which is rl-zoo's.
    :param words: What it takes besides whole numbers.
    """

    section: Section
    metavar: str | None = None
    alias: str | None = None
    words: tuple[str, ...] = ()


def unpack(value: Any) -> Any:
    """Reads a setting that may be written as a string of Python, as rl-zoo writes `policy_kwargs`."""
    return read_expression(value) if isinstance(value, str) else value


def check(kind: Any, value: Any) -> Any:
    """The value as that type, or a ValueError with a short reason."""
    try:
        return _adapter(kind).validate_python(value)
    except ValidationError as error:
        finding = error.errors()[0]
        if finding["type"] == "value_error":
            raise ValueError(finding["ctx"]["error"]) from None
        raise ValueError(f"{finding['msg'].removeprefix('Input ')}, not {reprlib.repr(value)}") from None


@contextmanager
def naming_setting(key: str | None) -> Iterator[None]:
    """A `UsageError` from within names this setting."""
    try:
        yield
    except UsageError as error:
        raise UsageError(str(error), key=key) from error.__cause__


def _read_budget(value: Any) -> int | str:
    if value in (ENDLESS, "inf", math.inf):
        return ENDLESS
    if (steps := check(Steps, value)) < 1:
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


Budget = Annotated[Any, PlainValidator(_read_budget)]
Classes = Annotated[Any, PlainValidator(_read_classes)]
"""rl-zoo's form for wrappers and callbacks, read as a list of `{name: arguments}`."""
