"""Schedules: the values of settings that may change as a run goes on."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

from rlgym_sb3.training.config.values import Finite, Fraction, Number, Positive, Steps, check

_LINEAR_PREFIX = "lin_"


class Schedule(ABC):
    """A setting's value at each step count. It counts from the step count `start`, in a run that stops at `end`."""

    @abstractmethod
    def stored(self) -> Any:
        """Its form in a file or a flag."""

    @abstractmethod
    def points(self, start: float, end: float) -> Mapping[float, float]:
        """Its values by step count. Between two it follows a straight line, and beyond them it is level."""

    def value_at(self, steps: float, start: float, end: float) -> float:
        points = self.points(start, end)
        return float(np.interp(steps, list(points), list(points.values())))


@dataclass(frozen=True)
class Constant(Schedule):
    value: float

    def stored(self) -> float:
        return self.value

    def points(self, start: float, end: float) -> Mapping[float, float]:
        return {start: self.value}


@dataclass(frozen=True)
class Linear(Schedule):
    """rl-zoo's `lin_3e-4`, which falls to 0 at the run's end."""

    initial: float

    def stored(self) -> str:
        return f"{_LINEAR_PREFIX}{self.initial}"

    def points(self, start: float, end: float) -> Mapping[float, float]:
        return {start: self.initial, end: 0}

    def value_at(self, steps: float, start: float, end: float) -> float:
        """Interpolation would round otherwise than rl-zoo does."""
        return self.initial * (1 - max(steps - start, 0) / (end - start)) if steps < end else 0.0


@dataclass(frozen=True)
class Piecewise(Schedule):
    """`{0: 3e-4, 1e9: 1e-5}`: values at rising step counts, with straight lines between them."""

    values: Mapping[int, float]

    def stored(self) -> dict[int, float]:
        return dict(self.values)

    def points(self, start: float, end: float) -> Mapping[float, float]:
        return {start + steps: value for steps, value in self.values.items()}


class ScheduleField:
    """Annotates a pydantic field that is read into a `Schedule`, and dumped in its stored form.

    :param kind: The type that each number in the schedule must have. If that allows None, so does the field.
    """

    def __init__(self, kind: Any) -> None:
        self._kind = kind

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        dump = core_schema.plain_serializer_function_ser_schema(lambda schedule: schedule and schedule.stored())
        return core_schema.no_info_plain_validator_function(self.read, serialization=dump)

    def read(self, written: Any) -> Schedule | None:
        if isinstance(written, Schedule):
            written = written.stored()
        if isinstance(written, dict):
            values = {check(Steps, steps): check(self._kind, value) for steps, value in written.items()}
            if not values or len(values) < len(written) or None in values.values():
                raise ValueError("a schedule needs a number at each of one or more different step counts")
            return Piecewise(dict(sorted(values.items())))
        if not isinstance(written, str):
            return None if (value := check(self._kind, written)) is None else Constant(value)
        try:
            number = float(written.removeprefix(_LINEAR_PREFIX))
        except ValueError:
            raise ValueError(
                f"should be a number, lin_ and a number, or {{steps: value}}, not {written!r:.50}"
            ) from None
        return (Linear if written.startswith(_LINEAR_PREFIX) else Constant)(check(self._kind, number))


ScheduledReal = Annotated[Schedule, ScheduleField(Finite)]
ScheduledNumber = Annotated[Schedule, ScheduleField(Number)]
ScheduledFraction = Annotated[Schedule, ScheduleField(Fraction)]
ScheduledPositive = Annotated[Schedule, ScheduleField(Positive)]
ScheduledOrNone = Annotated[Schedule | None, ScheduleField(Positive | None)]
