"""Lets an edit to an env win over the older settings that override it."""

import warnings
from typing import Any

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.tasks.task import Task
from rlgym_sb3.training.config.algorithm_settings import AlgorithmSettings
from rlgym_sb3.training.config.edits import changed, differences, is_among, out_of_stages, setting_at
from rlgym_sb3.training.config.entries import Entry, validated
from rlgym_sb3.training.runs.env_summary import WEIGHTS
from rlgym_sb3.training.runs.run_config import RunConfig


def take_env(plan: RunConfig, summary: dict[str, Any]) -> None:
    """Notes what the plan's env is made of. At a resume, a weight that it has changed or lost is no longer overridden.

    :param summary: As `env_summary.py` gives it.
    """
    plan.record.env_summary = summary
    if (previous := plan.previous) is None:
        return
    settings, own_before = plan.settings, previous.env_summary or {}
    before = validated(type(settings), Entry("run.yml", settings.brought_up_to_date(previous.settings)), {})
    for mix in WEIGHTS:
        for name in _overridden(before, mix).keys() & _overridden(settings, mix).keys():
            path, weight = f"{mix}.{name}", summary[mix].get(name)
            is_edited = weight is not None and weight != own_before.get(mix, {}).get(name, weight)
            if is_among(path, plan.flags):
                if is_edited:
                    warnings.warn(f"The env's new weight of {name} has no effect, as a flag sets it.", stacklevel=2)
            elif weight is None:
                settings = _without(settings, path, len(settings.stages))
            elif is_edited and (now := _in_force(plan, settings, path)):
                if now != _in_force(plan, before, path):
                    raise UsageError(f"the weight of {name} has been edited both in the env and in {mix}: keep one")
                settings = _without(settings, path, plan.stage_in(settings))
    # Changes to a task are listed from the task itself, and changes to the settings from the settings.
    if not isinstance(plan.source, Task):
        plan.changes += [change for _, change in differences(plan.settings.stored(), settings.stored())]
        if plan.checkpoint and (run := plan.checkpoint.state.run) and run.env_summary:
            plan.changes += [change for _, change in differences(run.env_summary, summary, "env.")]
    plan.take_settings(settings)


def _overridden(settings: AlgorithmSettings, mix: str) -> dict[str, Any]:
    return {name: value for own in settings.in_stages() for name, value in getattr(own, mix).items()}


def _in_force(plan: RunConfig, settings: AlgorithmSettings, path: str) -> list[Any]:
    """Empty, or its one value, which may be 0."""
    value = setting_at(list(settings.in_stages())[plan.stage_in(settings)].stored(), path)
    return [] if value is None else [value]


def _without(settings: AlgorithmSettings, path: str, last_stage: int) -> AlgorithmSettings:
    return changed(out_of_stages(settings, {path: None}, last_stage), {path: None})
