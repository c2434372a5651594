"""What each scheduled setting is at each step of a run."""

import math
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.training.config.algorithm_settings import AlgorithmSettings, QLearningSettings
from rlgym_sb3.training.config.schedules import Constant, Linear, Piecewise, Schedule, ScheduleField
from rlgym_sb3.training.config.settings import MIXES, Until
from rlgym_sb3.training.config.values import Finite

# Each change of a share rebuilds the env, so one that slides does so in steps of this size.
_STEPS_IN_A_WHOLE_SHARE = 20


class LinearDecay(BaseModel):
    """The line that a `lin_` schedule is on. A change of budget draws a new one from where it had got to."""

    schedule: Annotated[Linear, ScheduleField(Finite)]
    start: int
    height: float
    end: float
    latest: float


class CurriculumState(BaseModel):
    """What a checkpoint must hold for a curriculum to go on."""

    stage: int = 0
    stage_name: str | None = None
    descents: dict[str, LinearDecay] = {}
    exploration: tuple[float, float] | None = None
    """`exploration_fraction`, and the steps that it came to when it was set."""

    def stage_in(self, settings: AlgorithmSettings) -> int:
        """By its name if it has one, as the stages may have been edited."""
        names = [stage.name for stage in settings.stages]
        if self.stage_name is not None and self.stage_name in names:
            return names.index(self.stage_name)
        return max(0, min(self.stage, len(names) - 1))


class ScheduledValues(NamedTuple):
    hyperparams: dict[str, Any]
    reward_weights: dict[str, float]
    start_weights: dict[str, float]
    task_parameters: dict[str, float]
    opponents: dict[str, float]
    shared_info: dict[str, float]


class Curriculum:
    """Follows a run's stages and schedules.

    :param span: The run's first step count and its last, which may be infinite.
    :param progress: Where a checkpoint had got to, or None for a new run.
    :param steps: The present step count.
    :param users_start: The step count from which the user's schedules count. After `-i` they begin anew.
    :param shipped: The schedules that count from step 0 even then, as `RunSettings.by_step_count` gives them.
    :param projected_end: As in `RunConfig`.
    """

    def __init__(
        self,
        settings: AlgorithmSettings,
        span: tuple[int, float],
        progress: CurriculumState | None,
        steps: int = 0,
        users_start: int = 0,
        shipped: Mapping[str, Any] | None = None,
        projected_end: Callable[[int], float] | None = None,
    ) -> None:
        self._users_start, self._shipped, self._projected_end = users_start, shipped or {}, projected_end
        self._stages_start = self._counts_from("stages", settings.by_step_count().get("stages"))
        self.by_stage = list(settings.in_stages())
        self._stages = settings.stages
        self._first, self._end = span
        self.progress = (progress or CurriculumState()).model_copy(deep=True)
        self._enter(self.progress.stage_in(settings))
        self.advance(steps, {})
        for stage_settings in self.remaining:
            self._check(stage_settings)

    @property
    def remaining(self) -> list[AlgorithmSettings]:
        """The settings of this stage and of those to come."""
        return self.by_stage[self.progress.stage :]

    @property
    def settings(self) -> AlgorithmSettings:
        return self.by_stage[self.progress.stage]

    @property
    def until(self) -> Until | None:
        return self._stages[self.progress.stage].until if self._stages else None

    @property
    def stage_title(self) -> str:
        name = self.progress.stage_name
        return f"stage {self.progress.stage + 1} of {len(self._stages)}" + (f", {name}" if name else "")

    def advance(self, steps: int, metrics: Mapping[str, Any]) -> bool:
        """Returns whether a stage has begun. `metrics` are those logged since the last call."""
        before = self.progress.stage
        while (until := self.until) and _is_over(until, steps - self._stages_start, metrics):
            self._enter(self.progress.stage + 1)
            metrics = {}  # They were earned under the last stage's settings.
        return self.progress.stage != before

    def shared_info(self, values: ScheduledValues, steps: int) -> dict[str, Any]:
        """What a factory's env is told."""
        return {
            "num_timesteps": steps,
            "stage": self.progress.stage,
            "hyperparams": {key: value for key, value in values.hyperparams.items() if value is not None},
            **{mix: getattr(values, mix) for mix in ("reward_weights", "start_weights", "opponents")},
            **values.shared_info,
        }

    def values(self, steps: int) -> ScheduledValues:
        settings = self.settings
        hyperparams = {key: self._value(key, getattr(settings, key), steps) for key in settings.scheduled_keys()}
        mixes = {
            mix: {name: self._value(f"{mix}.{name}", item, steps) for name, item in getattr(settings, mix).items()}
            for mix in MIXES
        }
        for name, schedule in settings.opponents.items():
            mixes["opponents"][name] = _coarse(mixes["opponents"][name], schedule)
        return ScheduledValues(hyperparams, **mixes)

    def by_steps(self, key: str, schedule: Schedule, steps: int) -> Piecewise:
        """A setting's schedule at the model's own step counts. A `lin_` one must be in force at `steps`."""
        if isinstance(schedule, Linear):
            self._value(key, schedule, steps)
            line = self.progress.descents[key]
            points = Linear(line.height).points(line.start, line.end)
        else:
            points = schedule.points(self._start_of(key, schedule), self._end)
        return Piecewise({int(count): value for count, value in points.items() if count < math.inf})

    def needs_teacher(self, steps: int) -> bool:
        """Whether `teacher_coef` is above 0 at this step count or at any later one."""
        schedules = filter(None, (getattr(settings, "teacher_coef", None) for settings in self.remaining))
        for schedule in schedules:
            start = self._start_of("teacher_coef", schedule)
            later = (max(point, steps) for point in schedule.points(start, self._end))
            if any(schedule.value_at(point, start, self._end) for point in later):
                return True
        return False

    def exploration_span(self) -> tuple[int, float]:
        """The step counts between which a Q-learner's exploration falls. A longer budget does not move them."""
        settings = self.settings
        assert isinstance(settings, QLearningSettings)
        if settings.exploration_steps:
            start = self._counts_from("exploration_steps", settings.exploration_steps)
            return start, start + settings.exploration_steps
        fraction = settings.exploration_fraction
        start = self._counts_from("exploration_fraction", fraction)
        if self.progress.exploration is None or self.progress.exploration[0] != fraction:
            if self._end == math.inf:
                raise UsageError("exploration_fraction needs an end: give an endless run exploration_steps")
            self.progress.exploration = (fraction, start + fraction * (self._end - start))
        return start, self.progress.exploration[1]

    def _enter(self, stage: int) -> None:
        self.progress.stage = stage
        self.progress.stage_name = self._stages[stage].name if self._stages else None

    def _counts_from(self, key: str, stored: Any) -> int:
        return 0 if self._shipped.get(key) == stored else self._users_start

    def _start_of(self, key: str, schedule: Schedule) -> int:
        return self._counts_from(key, schedule.stored()) if isinstance(schedule, Piecewise) else self._first

    def _value(self, key: str, schedule: Schedule | None, steps: int) -> Any:
        if not isinstance(schedule, Linear):
            self.progress.descents.pop(key, None)
            return schedule and schedule.value_at(steps, self._start_of(key, schedule), self._end)
        line = self.progress.descents.get(key)
        if line is None or line.schedule != schedule or line.end != self._end:
            height = line.latest if line and line.schedule == schedule else schedule.initial
            line = LinearDecay(schedule=schedule, start=steps, height=height, end=self._end, latest=height)
            self.progress.descents[key] = line
        if steps < (end := self._projected_end(steps) if self._projected_end else line.end):
            line.latest = Linear(line.height).value_at(steps, line.start, end)
        return line.latest

    def _check(self, settings: AlgorithmSettings) -> None:
        for key, schedule in settings.schedules().items():
            is_under_way = key in self.progress.descents and self.progress.descents[key].schedule == schedule
            if isinstance(schedule, Linear) and self._end == math.inf and not is_under_way:
                raise UsageError(
                    f"{key}: {schedule.stored()} falls to 0 at the end, and this run is endless. Give a number, or "
                    f"values at step counts, as in {{0: {schedule.initial}, 1e9: 1e-5}}."
                )
        for steps, shares in self.corners("opponents", settings.opponents).items():
            if (total := sum(shares.values())) > 1 + 1e-6:
                names = ", ".join(settings.opponents)
                raise UsageError(f"opponents: the shares of {names} add up to {total:g} at step {steps:,}, above 1")

    def check_starts(self, usual: Mapping[str, float]) -> None:
        """:param usual: The env's own weights."""
        constants = {name: Constant(weight) for name, weight in usual.items()}
        for settings in self.remaining:
            for steps, weights in self.corners("start_weights", {**constants, **settings.start_weights}).items():
                if not any(weights.values()) and steps < self._end:
                    raise UsageError(f"start_weights: no start has a weight at step {steps:,}")

    def corners(self, mix: str, schedules: Mapping[str, Schedule]) -> dict[float, dict[str, float]]:
        """The values at each step count where a schedule bends. Straight lines are at their extremes there."""
        starts = {name: self._start_of(f"{mix}.{name}", schedule) for name, schedule in schedules.items()}
        corners = {steps for name, schedule in schedules.items() for steps in schedule.points(starts[name], self._end)}
        return {
            steps: {name: schedule.value_at(steps, starts[name], self._end) for name, schedule in schedules.items()}
            for steps in sorted(corners)
        }


def _is_over(until: Until, steps: int, metrics: Mapping[str, Any]) -> bool:
    if until.steps is not None and steps >= until.steps:
        return True
    if (value := metrics.get(until.metric or "")) is None:
        return False
    return bool(value >= until.above if until.above is not None else value <= until.below)


def _coarse(share: float, schedule: Schedule) -> float:
    if share in schedule.points(0, 1).values():
        return share
    return math.floor(share * _STEPS_IN_A_WHOLE_SHARE + 1e-9) / _STEPS_IN_A_WHOLE_SHARE
