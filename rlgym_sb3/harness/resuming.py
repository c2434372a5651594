"""Works out how a run goes on: from which checkpoint, and with which of the user's edits."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlgym_sb3.errors import UsageError
from rlgym_sb3.harness.algorithms import find_algorithm
from rlgym_sb3.harness.checkpoints.checkpoint import Checkpoint, State
from rlgym_sb3.harness.checkpoints.restoring import OTHER_DESIGN
from rlgym_sb3.harness.config.algorithm_settings import AlgorithmSettings
from rlgym_sb3.harness.config.edits import (
    Edited,
    differences,
    is_set_by_a_stage,
    merged,
    with_flags_in_stage,
    without_weights,
)
from rlgym_sb3.harness.config.entries import Entry, read_entry, validated
from rlgym_sb3.harness.config.values import LINEAR
from rlgym_sb3.harness.env_sources import EnvSource, NamedEnv, import_packages, resolve_env
from rlgym_sb3.harness.envs import configured
from rlgym_sb3.harness.inheritance import Inheritance, design_settings
from rlgym_sb3.harness.plan import SPENT_SHARE, Plan, find_teacher
from rlgym_sb3.harness.run_folder import Record, RunFolder
from rlgym_sb3.shipped import package_versions
from rlgym_sb3.tasks.files import load_task, stored_task
from rlgym_sb3.tasks.registry import is_built_in
from rlgym_sb3.tasks.task import Task
from rlgym_sb3.yaml_file import read_yaml


def plan_resume(
    folder: RunFolder, record: Record, checkpoint: Checkpoint | None, flags: Mapping[str, Any], trust: bool
) -> Plan:
    """:param record: The run's, with any `env` and `conf_file` that the flags give."""
    schema, config_file = find_algorithm(record.algo).schema, folder.file("config.yml")
    record = record.model_copy(update={"settings": schema.brought_up_to_date(record.settings)})
    if not isinstance(content := read_yaml(config_file), dict):
        raise UsageError(f"{config_file} must have `key: value` lines")
    config = validated(schema, Entry(str(config_file), content), {}).stored()
    import_packages(flags.get("gym_packages", config["gym_packages"]))
    named = _env_of(folder, record)
    entry, conflicts = _entry_now(record, named), list[str]()
    content = merged(_edited(schema, record, entry), Edited(record.settings, config), conflicts)
    for path in conflicts:
        if not {path, path.partition(".")[0]} & flags.keys():
            raise UsageError(f"{path} has been edited both in {config_file} and in {entry.place}: make them agree")
    settings = validated(schema, Entry(str(config_file), content), flags)
    stage = checkpoint.state.progress.stage_in(settings) if checkpoint else 0
    settings = with_flags_in_stage(settings, flags, stage)
    source, task = _source_now(folder, record, named, settings)
    if checkpoint and checkpoint.state.task is not None and isinstance(source, Task):
        settings = _yielding_to_task(settings, source, checkpoint.state, flags, stage)
    updates = {"entry": entry.content, "settings": settings.stored(), "task": task, "versions": package_versions()}
    plan = Plan(record.model_copy(update=updates), folder.env_id, source, settings, checkpoint)
    if checkpoint is None:
        plan.notes.append("The run had not saved yet, so it starts again.")
        plan.inheritance = Inheritance(record.trained_agent, trust) if record.trained_agent else None
        plan.teacher = find_teacher(record.teacher, trust)
    else:
        plan.notes.append(f"Resuming from {checkpoint.file}")
        _note_changes(plan, checkpoint.state, flags, stage)
        _renew_spent_descents(plan, checkpoint.state, flags)
        if settings.n_timesteps != record.settings["n_timesteps"] and "learning_rate" not in flags:
            plan.note_spent_learning_rate()
    plan.notes += [f"Upgraded: {change}" for _, change in differences(record.versions, package_versions())]
    return plan


def _yielding_to_task(
    settings: AlgorithmSettings, task: Task, state: State, flags: Mapping[str, Any], stage: int
) -> AlgorithmSettings:
    """A term that has been taken out of the task, or given a new weight there, is taken out of `reward_weights`."""
    assert state.task is not None
    weights, now = list(settings.in_stages())[stage].reward_weights, task.rewards
    edited = {
        term
        for term, old in state.task["rewards"].items()
        if term in weights and (term not in now or now[term].weight != old["weight"])
    }
    if not edited:
        return settings
    before = validated(type(settings), Entry("the checkpoint", settings.brought_up_to_date(state.settings)), {})
    weights_before = list(before.in_stages())[state.progress.stage].reward_weights
    for term in sorted(edited):
        if weights[term] != weights_before.get(term) or flags.keys() & {"reward_weights", f"reward_weights.{term}"}:
            edited.remove(term)
            if term in now:
                warnings.warn(f"The task's weight of {term} has no effect, as reward_weights sets it.", stacklevel=2)
    return without_weights(settings, edited, stage)


def _note_changes(plan: Plan, state: State, flags: Mapping[str, Any], stage: int) -> None:
    before, now = plan.settings.brought_up_to_date(state.settings), plan.settings.stored()
    old_design, new_design = ({"policy": own["policy"], **design_settings(own)} for own in (before, now))
    if changed := dict(differences(old_design, new_design)):
        raise UsageError(f"a run keeps its network, and this is another: {'; '.join(changed.values())}. {OTHER_DESIGN}")
    changes = dict(differences(before, now))
    for path in changes:
        if not {path, path.partition(".")[0]} & flags.keys() and is_set_by_a_stage(path, plan.settings, stage):
            warnings.warn(f"The edit to {path} has no effect, as a stage sets it: edit that stage.", stacklevel=2)
    if isinstance(plan.source, Task) and state.task is not None:
        changes.update(differences(state.task, stored_task(plan.source), "task."))
    plan.changes += changes.values()


def _renew_spent_descents(plan: Plan, state: State, flags: Mapping[str, Any]) -> None:
    """Where a run is extended after a `lin_` schedule has run down, giving it again starts it again."""
    for key, line in list(state.progress.descents.items()):
        if plan.end > line.end and abs(line.latest) < SPENT_SHARE * abs(float(line.schedule.removeprefix(LINEAR))):
            if key in flags:
                del state.progress.descents[key]
            elif key == "learning_rate" and getattr(plan.settings, key) == line.schedule:
                warnings.warn(
                    f"The learning rate has fallen to {line.latest:.2g} and goes on from there, so little will be "
                    f"learned. To start it again, add -params learning_rate:{line.schedule}, or a lower one.",
                    stacklevel=2,
                )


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
    if file is not None and Path(file).is_absolute() and not Path(file).exists():
        warnings.warn(f"{file} is gone, so the run's own settings hold. --conf-file names its new place.", stacklevel=2)
    elif file is not None:
        return read_entry(file, named.entry_keys)
    return Entry("", record.entry)


def _edited(schema: type[AlgorithmSettings], record: Record, entry: Entry) -> Edited:
    """Both in their stored form, so that a key that has been taken out has its default."""
    if entry.content == record.entry:
        return Edited({}, {})
    budget = {"n_timesteps": record.settings["n_timesteps"]}  # which a flag may have given
    now = validated(schema, Entry(entry.place, budget | entry.content), {}).stored()
    try:
        return Edited(validated(schema, Entry("", budget | record.entry), {}).stored(), now)
    except UsageError:  # a mistake that a flag had overridden
        return Edited(record.settings, now)


def _source_now(
    folder: RunFolder, record: Record, named: NamedEnv, settings: AlgorithmSettings
) -> tuple[EnvSource, dict[str, Any] | None]:
    """The env to train on, and the task that `env` and `env_kwargs` now give, if it is one."""
    source, copy = configured(named.source, settings.env_kwargs), folder.file("task.yml")
    if not isinstance(source, Task):
        return source, None
    task, before, now = stored_task(source), record.settings["env_kwargs"], settings.env_kwargs
    if record.task is None or not copy.exists():
        return source, task
    as_before = configured(named.source, before)
    has_changed = not named.is_copy and isinstance(as_before, Task) and stored_task(as_before) != record.task
    is_copy_edited = folder.task_digest() != record.task_digest
    # A built-in task changes only with an upgrade, which is no edit of the user's.
    is_source_edited = has_changed and not is_built_in(record.env)
    if is_copy_edited and (is_source_edited or before.keys() - now.keys()):
        raise UsageError(
            f"the task has been edited both in {copy} and in {record.env} or env_kwargs. "
            "Make all the edits in one, or delete the first."
        )
    if is_source_edited or before.keys() - now.keys() or not (is_copy_edited or has_changed):
        return source, task
    return configured(load_task(copy), {key: own for key, own in now.items() if before.get(key) != own}), task
