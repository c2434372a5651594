"""Keeps a run learning when its budget goes beyond the schedules that were made for it."""

import math
from collections.abc import Mapping
from typing import Any

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.training.config.edits import changed
from rlgym_sb3.training.config.schedules import Piecewise
from rlgym_sb3.training.curriculum import CurriculumState
from rlgym_sb3.training.runs.run_config import RunConfig

_STOP_LEARNING_AT_0 = ("learning_rate", "critic_learning_rate", "clip_range", "clip_range_vf")
# Each is a share of a schedule's highest value.
_SPENT = 0.05
LINE_RESTARTS_AT = 0.5
_SHIPPED_RATE_RESTARTS_AT = 0.125


def restart_linear_schedules(config: RunConfig, progress: CurriculumState, flags: Mapping[str, Any]) -> None:
    """Where most of the steps to come have just been added. Other `lin_` schedules, such as a reward's, stay down."""
    in_force = config.in_force(config.settings)
    for key, line in list(progress.descents.items()):
        top = line.schedule.initial
        if key in flags and config.end > line.end and abs(line.latest) < _SPENT * abs(top):
            del progress.descents[key]
        elif (
            key in _STOP_LEARNING_AT_0
            and in_force.schedules().get(key) == line.schedule
            and config.end - line.end > line.end - config.steps
            and line.latest < (height := LINE_RESTARTS_AT * top)
        ):
            config.changes.append(f"{key} had fallen to {line.latest:.2g}, and starts again from {height:g}")
            line.latest = height


def stretch_learning_rate(config: RunConfig, is_budget_new: bool) -> None:
    """Where most of the steps to come lie beyond a schedule of step counts. The user's own numbers are obeyed."""
    *_, settings = config.settings.in_stages()
    if not isinstance(schedule := settings.schedules()["learning_rate"], Piecewise):
        return
    points, shipped = schedule.stored(), config.record.shipped_schedules or {}
    is_shipped = shipped.get("learning_rate") == points
    start = 0 if is_shipped else config.record.schedules_start
    steps, end, last, highest = config.steps - start, config.end - start, max(points), max(points.values())
    if points[last] == 0 < highest and steps >= last:
        raise UsageError(
            f"learning_rate is 0 from step {last:,}, so nothing more would be learned. "
            f"Give another with -params, as in learning_rate:{highest / 10:g}."
        )
    if not is_budget_new or points[last] >= _SPENT * highest or end - last <= last - steps:
        return
    if not is_shipped:
        config.notes.append(f"The learning rate stays at {points[last]:g} from step {last:,}, as its schedule says.")
        return
    stretched = {count: rate for count, rate in points.items() if count < last}
    if steps > max(stretched):
        stretched[steps] = max(schedule.value_at(steps, 0, end), _SHIPPED_RATE_RESTARTS_AT * highest)
    if end < math.inf:
        stretched[int(end)] = points[last]
    config.take_settings(changed(config.settings, {"learning_rate": stretched}))
    config.record.shipped_schedules = {**shipped, "learning_rate": stretched}
    config.notes.append(f"The shipped learning rate runs down by step {last:,}, so it is stretched to this run's end.")
