"""Works out how a run goes on: from which checkpoint, and with which of the user's edits."""

import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rlgym_sb3.errors import UsageError
from rlgym_sb3.harness.algorithms import find_algorithm
from rlgym_sb3.harness.checkpoints.checkpoint import Checkpoint
from rlgym_sb3.harness.checkpoints.restoring import OTHER_DESIGN
from rlgym_sb3.harness.config.algorithm_settings import AlgorithmSettings
from rlgym_sb3.harness.config.entries import Entry, read_entry, validated
from rlgym_sb3.harness.config.settings import overridden
from rlgym_sb3.harness.env_sources import EnvSource, NamedEnv, import_packages, resolve_env
from rlgym_sb3.harness.envs import configured
from rlgym_sb3.harness.inheritance import Inheritance, design_settings
from rlgym_sb3.harness.plan import Plan, find_teacher
from rlgym_sb3.harness.run_folder import Record, RunFolder
from rlgym_sb3.shipped import package_versions
from rlgym_sb3.tasks.files import load_task, stored_task
from rlgym_sb3.tasks.registry import is_built_in
from rlgym_sb3.tasks.task import Task
from rlgym_sb3.yaml_file import read_yaml

_ABSENT = object()


def plan_resume(
    folder: RunFolder, record: Record, checkpoint: Checkpoint | None, flags: Mapping[str, Any], trust: bool
) -> Plan:
    """:param record: The run's, with any `env` and `conf_file` that the flags give."""
    schema, config_file = find_algorithm(record.algo).schema, folder.file("config.yml")
    if not isinstance(content := read_yaml(config_file), dict):
        raise UsageError(f"{config_file} must have `key: value` lines")
    config = validated(schema, Entry(str(config_file), content), {}).stored()
    import_packages(flags.get("gym_packages", config["gym_packages"]))
    named = _env_of(folder, record)
    entry = _entry_now(record, named)
    edits = _edits(schema, record, entry)
    for key in edits.keys() - {key.partition(".")[0] for key in flags}:
        if config.get(key) not in (record.settings.get(key), edits[key]):
            raise UsageError(f"{key} has been edited both in {config_file} and in {entry.place}: make them agree")
    settings = validated(schema, Entry(str(config_file), overridden(config, edits)), flags)
    source, task = _source_now(folder, record, named, settings)
    updates = {"entry": entry.content, "settings": settings.stored(), "task": task, "versions": package_versions()}
    plan = Plan(record.model_copy(update=updates), folder.env_id, source, settings, checkpoint)
    if checkpoint is None:
        plan.notes.append("The run had not saved yet, so it starts again.")
        plan.inheritance = Inheritance(record.trained_agent, trust) if record.trained_agent else None
        plan.teacher = find_teacher(record.teacher, trust)
        return plan
    before, now = checkpoint.state.settings, settings.stored()
    if changed := list(_differences("", *({"policy": own["policy"], **design_settings(own)} for own in (before, now)))):
        raise UsageError(f"a run keeps its network, and this is another: {'; '.join(changed)}. {OTHER_DESIGN}")
    plan.changes += _differences("", before, now)
    if isinstance(source, Task) and checkpoint.state.task is not None:
        plan.changes += _differences("task.", checkpoint.state.task, stored_task(source))
    plan.notes.append(f"Resuming from {checkpoint.file}")
    plan.notes += [f"Upgraded: {change}" for change in _differences("", record.versions, package_versions())]
    return plan


def _env_of(folder: RunFolder, record: Record) -> NamedEnv:
    try:
        return resolve_env(record.env)
    except UsageError as error:
        if record.task is None:
            raise UsageError(f"the run's env, {record.env}: {error}. If it has moved, name it with --env.") from None
        # Such as an id that a script registered, or a file that is gone.
        warnings.warn(f"The run's own copy of its task is used, as {record.env} gives: {error}", stacklevel=2)
        return NamedEnv(record.env, folder.env_id, load_task(folder.file("task.yml")), is_copy=True)


def _entry_now(record: Record, named: NamedEnv) -> Entry:
    file = record.conf_file
    if file is None or (Path(file).is_absolute() and not Path(file).exists()):
        return Entry("", record.entry)
    return read_entry(file, named.entry_keys)


def _edits(schema: type[AlgorithmSettings], record: Record, entry: Entry) -> dict[str, Any]:
    """What has changed in the entry since it was last read. A key that was taken out has its default."""
    if entry.content == record.entry:
        return {}
    # The flags may have given what it lacks.
    budget = {"n_timesteps": record.settings["n_timesteps"]}
    now = validated(schema, Entry(entry.place, budget | entry.content), {}).stored()
    try:
        before = validated(schema, Entry("", budget | record.entry), {}).stored()
    except UsageError:  # a mistake that a flag had overridden
        before = record.settings
    return {key: value for key, value in now.items() if before.get(key, _ABSENT) != value}


def _source_now(
    folder: RunFolder, record: Record, named: NamedEnv, settings: AlgorithmSettings
) -> tuple[EnvSource, dict[str, Any] | None]:
    """The run's task.yml holds, with any edits to it, unless what it was made from has been edited."""
    source = configured(named.source, settings.env_kwargs)
    if not isinstance(source, Task):
        return source, None
    task, copy = stored_task(source), folder.file("task.yml")
    # A built-in task changes only with an upgrade, which is no edit of the user's.
    is_edited = task != record.task and not is_built_in(record.env) and not named.is_copy
    if is_edited or settings.env_kwargs != record.settings["env_kwargs"] or not copy.exists():
        return source, task
    written = read_yaml(copy)
    # The source has its hooks at hand, where the copy may be unable to name them.
    is_same = isinstance(written, dict) and all(written.get(key) == value for key, value in task.items())
    return source if is_same else load_task(copy), record.task


def _differences(prefix: str, before: Mapping[str, Any], now: Mapping[str, Any]) -> Iterator[str]:
    for key in {**before, **now}:
        old, new = before.get(key), now.get(key)
        if all(isinstance(own, dict) and all(isinstance(name, str) for name in own) for own in (old, new)):
            yield from _differences(f"{prefix}{key}.", old or {}, new or {})
        elif old != new:
            yield f"{prefix}{key}: {old} -> {new}"
