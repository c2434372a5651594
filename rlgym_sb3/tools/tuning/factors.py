"""A branch multiplies what is left of some schedules by factors. Their past stays, so that `train` can replay them."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from rlgym_sb3.common.errors import UsageError, unknown_name
from rlgym_sb3.common.yaml_file import read_yaml
from rlgym_sb3.tools.tuning.space import Dimension, RangeDimension, read_space
from rlgym_sb3.training.config.edits import changed, setting_at
from rlgym_sb3.training.config.entries import with_flags
from rlgym_sb3.training.config.schedules import Constant, Linear, Piecewise, Schedule
from rlgym_sb3.training.config.values import ENDLESS, Budget, check
from rlgym_sb3.training.runs.env_summary import WEIGHTS
from rlgym_sb3.training.runs.extending import LINE_RESTARTS_AT
from rlgym_sb3.training.runs.record import RunRecord
from rlgym_sb3.training.runs.run_config import RunConfig

_WIDE, _NARROW = {"low": 0.5, "high": 2, "log": True}, {"low": 0.7, "high": 1.4, "log": True}
_USUAL_FACTORS = {"learning_rate": _WIDE, "ent_coef": _WIDE, "gamma": _NARROW}
_DIGITS = 4


def factor_space(config: RunConfig, source: str | Path | Mapping[str, Any] | None) -> dict[str, Dimension]:
    """:param source: A file's name, its content, or None for the usual settings that are not 0 from here on."""
    schedules = _schedules_in_force(config)
    if source is None:
        usual = _USUAL_FACTORS | {key: _NARROW for key in schedules if key.startswith("reward_weights.")}
        source = {key: span for key, span in usual.items() if key in schedules and _is_alive(config, key)}
    place = str(source) if isinstance(source, str | Path) else "search_space"
    content = read_yaml(Path(source).expanduser()) if isinstance(source, str | Path) else source
    try:
        space = read_space(content, [config.env_id, "default"], type(config.settings).model_fields)
    except ValueError as error:
        raise UsageError(f"{place}: {error}") from None
    for key, dimension in space.items():
        if key not in schedules:
            raise UsageError(f"{place}: {unknown_name('setting with a schedule', key, schedules)}")
        if isinstance(dimension, RangeDimension):
            space[key] = dimension = replace(dimension, is_whole=False)
        if not all(type(factor) in (int, float) and factor > 0 for factor in dimension.samples):
            raise UsageError(f"{place}: {key}: along a run, a search space gives factors, which are above 0")
        for factor in dimension.samples:
            try:
                with_factors(config, {key: factor}).curriculum()
            except UsageError as error:
                raise UsageError(f"{place}: {key} cannot be multiplied by {factor:g}: {error}") from None
    return space


def with_factors(config: RunConfig, factors: Mapping[str, float]) -> RunConfig:
    """A copy in which the factors hold from its present step on, in every stage."""
    content = config.settings.stored()
    stages, by_stage = content["stages"], [stage.schedules() for stage in config.settings.in_stages()]
    in_base = _envs_weights(config) | config.settings.schedules()
    changes: dict[str, Any] = {"stages": stages}
    for key, factor in factors.items():
        if factor == 1:
            continue
        if key in in_base:
            changes[key] = _bent(config, key, in_base[key], factor).stored()
        for index, stage in enumerate(stages):
            if setting_at(stage, key) is not None:
                stages[index] = with_flags(stage, {key: _bent(config, key, by_stage[index][key], factor).stored()})
    copy = replace(config, record=config.record.model_copy(), notes=[], changes=list(config.changes))
    copy.take_settings(changed(config.settings, changes))
    return copy


def stretched_rate(
    record: RunRecord, settings: Mapping[str, Any], steps: int, flags: Mapping[str, Any]
) -> dict[str, Any]:
    """A factor has made a table of a `lin_` learning rate. Where `flags` extend the run, it falls to 0 later too.

    :param settings: The run's config.yml.
    """
    rate, start, budget = settings.get("learning_rate"), record.schedules_start, record.settings["n_timesteps"]
    if not isinstance(rate, dict) or rate != record.settings["learning_rate"] or budget == ENDLESS:
        return {}
    try:
        asked, last = check(Budget, flags.get("n_timesteps", budget)), record.first_step - start + budget
    except ValueError as error:
        raise UsageError(str(error), key="n_timesteps") from None
    if (max(rate), rate[max(rate)]) != (last, 0) or (asked != ENDLESS and asked <= budget):
        return {}
    old, now = Piecewise(rate), steps - start
    values = {count: old.value_at(count, 0, last) for count in (*rate, now - 1) if 0 <= count < now}
    values[now] = max(old.value_at(now, 0, last), LINE_RESTARTS_AT * rate[sorted(rate)[-2:][0]])
    return {"learning_rate": values | ({} if asked == ENDLESS else {last - budget + asked: 0})}


def _envs_weights(config: RunConfig) -> dict[str, Schedule]:
    summary = config.record.env_summary or {}
    return {f"{mix}.{name}": Constant(weight) for mix in WEIGHTS for name, weight in summary.get(mix, {}).items()}


def _schedules_in_force(config: RunConfig) -> dict[str, Schedule]:
    return _envs_weights(config) | config.curriculum().settings.schedules()


def _is_alive(config: RunConfig, key: str) -> bool:
    schedule = config.curriculum().by_steps(key, _schedules_in_force(config)[key], config.steps)
    later = (steps for steps in schedule.values if steps > config.steps)
    return any(schedule.value_at(steps, 0, config.end) for steps in (config.steps, *later))


def _bent(config: RunConfig, key: str, schedule: Schedule, factor: float) -> Schedule:
    curriculum, now, start = config.curriculum(), config.steps, config.record.schedules_start
    if isinstance(schedule, Linear) and schedule != curriculum.settings.schedules().get(key):
        is_to_come = any(schedule == stage.schedules().get(key) for stage in curriculum.remaining)
        return Linear(_scaled(key, schedule.initial, factor)) if is_to_come else schedule
    old = curriculum.by_steps(key, schedule, now)
    # The user's schedules count from `start`, so what lies before that cannot be written.
    corners = sorted({max(steps, start) for steps in (*old.values, now - 1, now)})
    values = {steps: old.value_at(steps, 0, config.end) for steps in corners}
    return Piecewise(
        {steps - start: value if steps < now else _scaled(key, value, factor) for steps, value in values.items()}
    )


def _scaled(key: str, value: float, factor: float) -> float:
    """The factor of a discount is that of its horizon, 1 / (1 - value)."""
    if key in ("gamma", "gae_lambda"):
        return round(1 - min(float(f"{(1 - value) / factor:.{_DIGITS}g}"), 1), 12)
    return float(f"{value * factor:.{_DIGITS}g}")
