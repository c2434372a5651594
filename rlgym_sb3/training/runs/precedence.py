"""Tells the shipped settings from the user's own, so that the user's win."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.yaml_file import read_yaml
from rlgym_sb3.tasks.registry import find_task, is_built_in
from rlgym_sb3.tasks.task import Task
from rlgym_sb3.training.config.algorithm_settings import AlgorithmSettings
from rlgym_sb3.training.config.edits import is_among, setting_at
from rlgym_sb3.training.config.entries import Entry, shipped_file
from rlgym_sb3.training.config.settings import EXPLORATION, stage_ends
from rlgym_sb3.training.config.values import unpack
from rlgym_sb3.training.env_names import NamedEnv
from rlgym_sb3.training.runs.env_summary import WEIGHTS, summary_of_task


def shipped_entries(algo: str) -> dict[str, dict[str, Any]]:
    with suppress(UsageError):  # An edit in a checkout may have broken a file that this run does not use.
        if isinstance(entries := read_yaml(shipped_file(algo)), dict):
            return {env_id: entry for env_id, entry in entries.items() if isinstance(entry, dict)}
    return {}


def shipped_schedules(
    algo: str, settings: AlgorithmSettings, flags: Mapping[str, Any], has_own_file: bool
) -> dict[str, Any]:
    """Those that are as they came with the package, also in a file that began as `--print-config`."""
    shipped = [entry | {"stages": stage_ends(entry)} for entry in shipped_entries(algo).values()]
    return {
        path: schedule
        for path, schedule in settings.by_step_count().items()
        # One number is no sign of a copy.
        if not is_among(path, flags) and not (has_own_file and path in EXPLORATION)
        if any(setting_at(entry, path) == schedule for entry in shipped)
    }


def env_kwargs_left(entry: Entry, named: NamedEnv) -> dict[str, Any]:
    """For a shipped entry: as a flag, its `env_kwargs` without those that the user's own task has changed."""
    if not isinstance(task := named.source, Task):
        return {}
    base, shipped = _base_of(named), unpack(entry.content.get("env_kwargs")) or {}
    left = {key: value for key, value in shipped.items() if getattr(task, key, None) == getattr(base, key, None)}
    return {} if left == shipped else {"env_kwargs": left}


def weights_left(
    algo: str, entry: Entry, is_shipped: bool, named: NamedEnv, task: Task, env_kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    """As flags, the entry's weights without those that were shipped for other rewards or starts than `task` has."""
    left: dict[str, Any] = {}
    for mix, key in WEIGHTS.items():
        if not isinstance(weights := entry.content.get(mix), dict):
            continue
        if is_shipped:
            gone = set(weights) if key in env_kwargs or getattr(task, key) != getattr(_base_of(named), key) else set()
        else:
            gone = _copied_for_other_weights(algo, mix, weights, summary_of_task(task)[mix])
        if gone:
            left[mix] = {name: value for name, value in weights.items() if name not in gone}
    return left


def _copied_for_other_weights(algo: str, mix: str, weights: Mapping[str, Any], own: Mapping[str, float]) -> set[str]:
    return {
        name
        for env_id, shipped in shipped_entries(algo).items()
        if is_built_in(env_id)
        for name, value in shipped.get(mix, {}).items()
        if weights.get(name) == value and own.get(name) != summary_of_task(find_task(env_id))[mix].get(name)
    }


def _base_of(named: NamedEnv) -> Task:
    return next((find_task(own) for own in (*named.bases, named.env_id) if is_built_in(own)), None) or Task()
