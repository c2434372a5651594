"""Reads a search space: for each setting, a list of choices or a range."""

import json
import math
import re
import reprlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from optuna.trial import FixedTrial, Trial
from pydantic import StrictBool, ValidationError, model_validator

from rlgym_sb3.common.credentials import masked
from rlgym_sb3.common.validation import describe
from rlgym_sb3.training.config.schedules import Linear
from rlgym_sb3.training.config.settings import displaced_by
from rlgym_sb3.training.config.values import Finite, Positive, Settings

_MOST_KEYS = 100
_LONGEST_KEY = 200
_MOST_CHOICES = 20
_LONGEST_CHOICE = 2000
_LARGEST_END = 1e15
_FEWEST_VALUES = 20
_OF_THE_EVALUATION = ("n_timesteps", "eval_episodes", "eval_opponents", "eval_start", "eval_env_kwargs")

Param = bool | int | float | str | None
"""What Optuna can store."""


@dataclass(frozen=True)
class ChoiceDimension:
    params: list[Param]
    """The choices themselves, with each list or dict as its JSON."""
    samples: list[Any]
    """The choices as they are used."""

    def stored(self) -> Any:
        return self.params

    def suggest(self, key: str, trial: Trial | FixedTrial) -> Any:
        return self.samples[self.params.index(trial.suggest_categorical(key, self.params))]

    def rounded(self, param: Any) -> Any:
        return param


class Range(Settings):
    low: Finite
    """The least value."""
    high: Finite
    """The greatest value."""
    log: StrictBool = False
    """Whether each factor of ten is as likely as the next."""
    step: Positive | None = None
    """The distance between two values. By default any, or 1 for a setting that is a whole number."""
    linear: StrictBool | None = None
    """Whether the value falls to 0 over the trial, as `lin_` does. By default it does if the current one does."""

    @model_validator(mode="after")
    def _check(self) -> "Range":
        if self.low >= self.high:
            raise ValueError(f"low must be below high, and they are {self.low:g} and {self.high:g}")
        if max(-self.low, self.high) > _LARGEST_END:
            raise ValueError(f"low and high must be within {_LARGEST_END:g} of 0")
        if self.log and (self.low <= 0 or self.step):
            raise ValueError("log needs a low above 0, and no step")
        if self.step and not 1 - 1e-9 <= (self.high - self.low) / self.step <= _LARGEST_END:
            raise ValueError(f"a step of {self.step:g} does not fit between low and high")
        return self


@dataclass(frozen=True)
class RangeDimension:
    span: Range
    is_whole: bool
    is_linear: bool = False

    @property
    def samples(self) -> list[Any]:
        return [self._as_used(self.span.low), self._as_used(self.span.high)]

    def stored(self) -> Any:
        return self.span.model_dump() | {"linear": self.is_linear}

    def suggest(self, key: str, trial: Trial | FixedTrial) -> Any:
        span = self.span
        if self.is_whole:
            return trial.suggest_int(key, int(span.low), int(span.high), step=int(span.step or 1), log=span.log)
        return self._as_used(trial.suggest_float(key, span.low, span.high, step=span.step, log=span.log))

    def rounded(self, param: Any) -> Any:
        """To two significant digits, or to as many more as a narrow range needs."""
        span = self.span
        if span.step or not param:
            return param if self.is_whole else float(f"{param:.15g}")  # Three steps of 0.1 are 0.30000000000000004.
        precision = min(abs(param) / 10, (span.high - span.low) / _FEWEST_VALUES)
        number = min(max(round(param, -math.floor(math.log10(precision))), span.low), span.high)
        return int(number) if self.is_whole else number

    def param_of(self, value: Any) -> float | None:
        """None for a value that no trial could be given."""
        if self.is_linear:
            value = value.initial if isinstance(value, Linear) else None
        if not isinstance(value, int | float) or not self.span.low <= value <= self.span.high:
            return None
        steps = (value - self.span.low) / self.span.step if self.span.step else 0
        return value if abs(steps - round(steps)) < 1e-8 else None

    def _as_used(self, number: float) -> Any:
        return Linear(number).stored() if self.is_linear else int(number) if self.is_whole else number


Dimension = ChoiceDimension | RangeDimension


def numbered_if_secret(key: str, params: Sequence[Param]) -> list[Param]:
    """A choice that holds a credential is known by its place in the list."""
    return [param if masked({key: param}) == {key: param} else f"choice {n}" for n, param in enumerate(params, 1)]


def is_numbered(param: object) -> bool:
    return isinstance(param, str) and bool(re.fullmatch(r"choice \d+", param))


def read_space(content: Any, entry_keys: Sequence[str], settings: Collection[str]) -> dict[str, Dimension]:
    """The settings themselves, or entries of them by env as in hyperparams/. Raises ValueError."""
    if isinstance(content, dict) and (entry := next((key for key in entry_keys if key in content), None)):
        for key in content:
            if str(key).partition(".")[0] in settings:
                raise ValueError(f"{key:.100} is beside the entry {entry}, and would not be searched: indent it")
        content = content[entry]
    if not isinstance(content, dict) or not content:
        raise ValueError("it must give one or more settings a list of choices, or a low and a high")
    if len(content) > _MOST_KEYS:
        raise ValueError(f"a search space has at most {_MOST_KEYS} settings, not {len(content):,}")
    space = {}
    for key, written in content.items():
        try:
            _check_key(key, content)
            space[key] = _read_dimension(written)
        except ValueError as error:
            raise ValueError(f"{key!s:.100}: {error}") from None
    return space


def read_stored_space(stored: Mapping[str, Any]) -> dict[str, Dimension]:
    """The inverse of each dimension's `stored`, but for which ranges are of whole numbers. Raises ValueError."""

    def choice(param: Any) -> Any:
        return json.loads(param) if isinstance(param, str) and param.startswith(("[", "{")) else param

    written = {key: list(map(choice, each)) if isinstance(each, list) else each for key, each in stored.items()}
    return read_space(written, (), ())


def overlap(key: str, other: str) -> bool:
    """Whether giving one of two dotted keys would undo the other."""
    return f"{key}.".startswith(f"{other}.") or other.startswith(f"{key}.") or other in displaced_by({key: True})


def _check_key(key: object, content: Mapping[Any, Any]) -> None:
    if not isinstance(key, str) or not key.isprintable() or len(key) > _LONGEST_KEY:
        raise ValueError("should be the name of a setting")
    if key.partition(".")[0] in _OF_THE_EVALUATION:
        raise ValueError("trials are compared by this, so it is the same for all: give it with -params")
    for other in displaced_by({key: True}) & content.keys():
        raise ValueError(f"it takes the place of {other}: search only one")


def _read_dimension(written: Any) -> Dimension:
    if isinstance(written, list):
        return _read_choices(written)
    if not isinstance(written, dict):
        raise ValueError(f"should be a list of choices, or {{low: ..., high: ...}}, not {reprlib.repr(written)}")
    if any(isinstance(value, list | dict) for key, value in written.items() if key not in Range.model_fields):
        raise ValueError(
            "choices are a bare list, as in gamma: [0.98, 0.99]. An item is named with a dot, as in "
            "policy_kwargs.net_arch, and an entry by this env's id or as default"
        )
    try:
        span = Range.model_validate(written)
    except ValidationError as error:
        raise ValueError(describe(error, Range)) from None
    return RangeDimension(span, all(isinstance(written.get(end, 1), int | None) for end in ("low", "high", "step")))


def _read_choices(values: list[Any]) -> ChoiceDimension:
    if not 1 <= len(values) <= _MOST_CHOICES:
        raise ValueError(f"there must be 1 to {_MOST_CHOICES} choices, not {len(values):,}; a range has no limit")
    params: list[Param] = []
    for value in values:
        text = _as_json(value)
        if (param := text if isinstance(value, list | dict) else value) in params:
            raise ValueError(f"the choice {text:.100} is repeated. A choice that is a list has brackets of its own.")
        params.append(param)
    return ChoiceDimension(params, values)


def _as_json(value: Any) -> str:
    """Piece by piece, since YAML's aliases can make a short file a vast value."""
    text = ""
    try:
        for piece in json.JSONEncoder(ensure_ascii=False, allow_nan=False).iterencode(value):
            if len(text := text + piece) > _LONGEST_CHOICE:
                break
    except (TypeError, ValueError):
        raise ValueError(f"{reprlib.repr(value)} is no value for a setting") from None
    if len(text) > _LONGEST_CHOICE:
        raise ValueError(f"a choice has at most {_LONGEST_CHOICE:,} characters")
    return text
