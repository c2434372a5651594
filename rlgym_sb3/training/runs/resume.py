"""Works out how a run goes on: from which checkpoint, and with which of the user's edits."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlgym_sb3.common.credentials import require_credentials
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.importing import locate
from rlgym_sb3.common.installation import package_versions
from rlgym_sb3.tasks.as_trained import as_trained, brought_up_to_date
from rlgym_sb3.tasks.files import load_task, names_a_file
from rlgym_sb3.tasks.parameters import TEAM_SPIRIT
from rlgym_sb3.tasks.registry import is_built_in
from rlgym_sb3.tasks.saving import stored_task
from rlgym_sb3.tasks.task import Task
from rlgym_sb3.training.algorithms import find_algorithm
from rlgym_sb3.training.checkpoints.checkpoint import Checkpoint, CheckpointState
from rlgym_sb3.training.checkpoints.restoring import OTHER_DESIGN
from rlgym_sb3.training.checkpoints.warm_start import WarmStart, design_settings
from rlgym_sb3.training.config.algorithm_settings import AlgorithmSettings
from rlgym_sb3.training.config.edits import Edited, changed, differences, is_among, merged, out_of_stages, setting_at
from rlgym_sb3.training.config.entries import Entry, read_entry, shipped_entries, shipped_file, validated
from rlgym_sb3.training.config.settings import stage_ends
from rlgym_sb3.training.env_kwargs import as_changes_to, configured
from rlgym_sb3.training.env_names import EnvSource, NamedEnv, import_packages, resolve_env
from rlgym_sb3.training.runs.env_summary import WEIGHTS, overridden_in, summary_of_task
from rlgym_sb3.training.runs.extending import restart_linear_schedules, stretch_learning_rate
from rlgym_sb3.training.runs.folder import RunFolder
from rlgym_sb3.training.runs.new_run import find_teacher, shipped_schedules
from rlgym_sb3.training.runs.record import RunRecord, changed_sources
from rlgym_sb3.training.runs.run_config import RunConfig


def plan_resume(
    folder: RunFolder, record: RunRecord, checkpoint: Checkpoint | None, flags: Mapping[str, Any]
) -> RunConfig:
    """:param record: As `reopening.py` gives it."""
    schema, config_file = find_algorithm(record.algo).schema, folder.file("config.yml")
    record = record.model_copy(update={"settings": schema.brought_up_to_date(record.settings)})
    in_file = validated(schema, Entry(str(config_file), folder.read_config()), {}).stored()
    import_packages(flags.get("gym_packages", in_file["gym_packages"]))
    named = _env_of(folder, record)._replace(bases=record.bases)
    entry, conflicts = _entry_now(record, named), list[str]()
    content = merged(_edited(schema, record, entry), Edited(record.settings, in_file), conflicts)
    for path in conflicts:
        if not is_among(path, flags):
            raise UsageError(f"{path} has been edited both in {config_file} and in {entry.place}: make them agree")
    settings = validated(schema, Entry(str(config_file), content), flags)
    before = validated(schema, Entry(str(folder.file("run.yml")), record.settings), {})
    if record.shipped_schedules is None:
        record.shipped_schedules = shipped_schedules(record.algo, before, {}, has_own_file=False)
    stage = checkpoint.state.progress.stage_in(settings) if checkpoint else 0
    settings = _overriding_stages(settings, before, flags, stage, record.shipped_schedules)
    settings = _without_edited_env_kwargs(settings, record, named, flags)
    require_credentials(settings.stored(), f"Give it again with a flag, or in {config_file}.")
    source, task = _source_now(folder, record, named, settings)
    if record.env_summary is None and checkpoint and (stored := checkpoint.state.task):
        record.env_summary = {
            mix: {name: part["weight"] for name, part in stored[key].items()} for mix, key in WEIGHTS.items()
        }
    updates = {"entry": entry.content, "settings": settings.stored(), "task": task, "versions": package_versions()}
    updates["overridden_in_task"] = overridden_in(named.source, settings.env_kwargs)
    warm_start = WarmStart(record.trained_agent) if checkpoint is None and record.trained_agent else None
    config = RunConfig(record.model_copy(update=updates), folder.env_id, source, settings, checkpoint, warm_start)
    config.previous, config.flags = record, flags
    config.eval_changes = as_changes_to(source, named.source, settings.env_kwargs, settings.eval_env_kwargs)
    if isinstance(source, Task):
        apply_env_summary(config, summary_of_task(source, settings.items_of("task_parameters")))
    if config.steps < config.end:
        stretch_learning_rate(config, is_budget_new=settings.n_timesteps != before.n_timesteps)
    if checkpoint is None:
        config.notes.append("The run has no checkpoint, so it starts again.")
        config.teacher = None if record.teacher is None else find_teacher(record.teacher, source)
    else:
        config.notes.append(f"Resuming from {checkpoint.file}")
        config.branch = checkpoint.state.branch
        _note_changes(config, checkpoint.state)
        restart_linear_schedules(config, checkpoint.state.progress, flags)
    if record.conf_file is None and record.entry not in shipped_entries(record.algo).values():
        config.notes.append(f"The run keeps its own settings, whatever {shipped_file(record.algo)} says now.")
    config.notes += [f"Upgraded: {change}" for _, change in differences(record.versions, package_versions())]
    return config


def _overriding_stages(
    settings: AlgorithmSettings,
    before: AlgorithmSettings,
    flags: Mapping[str, Any],
    stage: int,
    shipped: Mapping[str, Any],
) -> AlgorithmSettings:
    """A flag or an edit takes the place of what the stages so far have set, and of what shipped stages will set."""
    if "stages" in flags or not settings.stages:
        return settings
    base = settings.stored()
    now, old = (list(each.in_stages())[: stage + 1][-1].stored() for each in (settings, before))
    are_shipped = shipped.get("stages") == stage_ends(base)
    edits = {
        path: value
        for path, _ in differences(before.stored(), base)
        # Unless the stage has been edited too.
        if (value := setting_at(base, path)) is not None
        and (setting_at(now, path) == setting_at(old, path) or base["stages"] == before.stored()["stages"])
    }
    return out_of_stages(settings, {**edits, **flags}, len(settings.stages) if are_shipped else stage)


def _without_edited_env_kwargs(
    settings: AlgorithmSettings, record: RunRecord, named: NamedEnv, flags: Mapping[str, Any]
) -> AlgorithmSettings:
    """A setting that has been edited in the user's task is taken out of `env_kwargs`, unless it is new there too."""
    if named.is_copy or is_built_in(record.env):
        return settings
    in_task, before = overridden_in(named.source, settings.env_kwargs), record.settings["env_kwargs"]
    edited = {key for key, value in in_task.items() if record.overridden_in_task.get(key, value) != value}
    edited = {key for key in edited if not is_among(f"env_kwargs.{key}", flags)}
    for key in sorted(edited):
        if settings.env_kwargs[key] != before.get(key):
            raise UsageError(f"{key} has been edited both in {record.env} and in env_kwargs: keep one")
    left = {key: value for key, value in settings.env_kwargs.items() if key not in edited}
    return changed(settings, {"env_kwargs": left}) if edited else settings


def _note_changes(config: RunConfig, state: CheckpointState) -> None:
    before, now = config.settings.brought_up_to_date(state.settings), config.settings.stored()
    old_design, new_design = ({"policy": each["policy"], **design_settings(each)} for each in (before, now))
    if other := dict(differences(old_design, new_design)):
        raise UsageError(f"a run keeps its network, and this is another: {'; '.join(other.values())}. {OTHER_DESIGN}")
    if before.get("use_masking") and not now["use_masking"]:
        raise UsageError(
            f"use_masking must stay on, as the model knows nothing of what its masks ruled out. {OTHER_DESIGN}"
        )
    config.changes += [change for _, change in differences(before, now)]
    if isinstance(config.source, Task) and state.task is not None:
        tasks = brought_up_to_date(state.task), stored_task(config.source)
        config.changes += [change for _, change in differences(*tasks, "task.")]
    if state.run is not None:
        if state.run.env != config.record.env:
            config.changes.append(f"env: {state.run.env} -> {config.record.env}")
        edited = changed_sources(state.run, Path(config.record.working_folder))
        config.changes += [f"the code in {file.name}" for file in edited if file.suffix == ".py"]


def _env_of(folder: RunFolder, record: RunRecord) -> NamedEnv:
    try:
        return resolve_env(record.env)
    except UsageError as error:
        # A mistake in an edit must be mended, or the edit would be lost on the training.
        if error.__cause__ is not None or (names_a_file(record.env) and locate(record.env).exists()):
            raise
        if record.task is None or not folder.has("task.yml"):
            place = f"the run's env, {record.env} (if it has moved, name it with --env)"
            raise UsageError(str(error), place=place) from None
        # Such as an id that a script registered, or a file that is gone.
        warnings.warn(f"The run's own copy of its task is used, as {record.env} gives: {error}", stacklevel=2)
        return NamedEnv(record.env, folder.env_id, load_task(folder.file("task.yml")), is_copy=True)


def _entry_now(record: RunRecord, named: NamedEnv) -> Entry:
    file = record.conf_file
    if file is not None and Path(file).is_absolute() and not Path(file).exists():
        warnings.warn(f"{file} is gone, so the run's own settings hold. --conf-file names its new place.", stacklevel=2)
    elif file is not None:
        return read_entry(file, named.entry_keys)
    return Entry("", record.entry)


def _edited(schema: type[AlgorithmSettings], record: RunRecord, entry: Entry) -> Edited:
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
    folder: RunFolder, record: RunRecord, named: NamedEnv, settings: AlgorithmSettings
) -> tuple[EnvSource, dict[str, Any] | None]:
    """The env to train on, and the task that `env` and `env_kwargs` now give, if it is one."""
    now, copy = settings.env_kwargs, folder.file("task.yml")
    # A factory's arguments mean nothing to task.yml, so a change to them counts as an edit of the factory.
    before = now if callable(named.source) else record.settings["env_kwargs"]
    edits = {key: value for key, value in now.items() if before.get(key) != value}
    source = configured(named.source, edits if named.is_copy else now)
    if not isinstance(source, Task):
        return source, None
    source = as_trained(source, record.task) if record.task else source
    task = stored_task(source)
    if record.task is None or not folder.has("task.yml"):
        return source, task
    try:
        as_before = configured(named.source, before)
    except UsageError:  # Such as start states that have moved, and that `now` names in their new place.
        as_before = None
    has_changed = (
        not named.is_copy
        and isinstance(as_before, Task)
        and stored_task(as_trained(as_before, record.task)) != brought_up_to_date(record.task)
    )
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
    return configured(as_trained(load_task(copy), record.task), edits), task


def apply_env_summary(config: RunConfig, summary: dict[str, Any]) -> None:
    """Notes what the run's env is made of. At a resume, a number that it has changed or lost is no longer overridden.

    :param summary: As `env_summary.py` gives it.
    """
    config.record.env_summary = summary
    if (previous := config.previous) is None:
        return
    settings, old_summary = config.settings, previous.env_summary or {}
    before = validated(type(settings), Entry("run.yml", settings.brought_up_to_date(previous.settings)), {})
    for mix in (*WEIGHTS, "task_parameters"):
        noun = "weight" if mix in WEIGHTS else "value"
        for name in before.items_of(mix).keys() & settings.items_of(mix).keys():
            if (mix, name) == ("task_parameters", TEAM_SPIRIT):
                continue
            path, weight = f"{mix}.{name}", summary.get(mix, {}).get(name)
            is_edited = weight is not None and weight != old_summary.get(mix, {}).get(name, weight)
            if is_among(path, config.flags):
                if is_edited:
                    warnings.warn(f"The env's new {noun} of {name} has no effect, as a flag sets it.", stacklevel=2)
            elif weight is None:
                settings = _without(settings, path, len(settings.stages))
            elif is_edited and (now := setting_at(config.in_force(settings).stored(), path)) is not None:
                if now != setting_at(config.in_force(before).stored(), path):
                    raise UsageError(f"the {noun} of {name} has been edited both in the env and in {mix}: keep one")
                settings = _without(settings, path, config.stage_in(settings))
    if TEAM_SPIRIT in (parameters := settings.items_of("task_parameters")):
        # A term whose team spirit has been edited gets a value of its own, and the others keep the common one.
        for name, value in summary.get("task_parameters", {}).items():
            is_edited = value != old_summary.get("task_parameters", {}).get(name, value)
            if is_edited and name.endswith(TEAM_SPIRIT) and name not in parameters:
                settings = changed(settings, {f"task_parameters.{name}": value})
    # Changes to a task are listed from the task itself, and changes to the settings from the settings.
    if not isinstance(config.source, Task):
        config.changes += [change for _, change in differences(config.settings.stored(), settings.stored())]
        if config.checkpoint and (run := config.checkpoint.state.run) and run.env_summary:
            config.changes += [change for _, change in differences(run.env_summary, summary, "env.")]
    config.take_settings(settings)


def _without(settings: AlgorithmSettings, path: str, last_stage: int) -> AlgorithmSettings:
    return changed(out_of_stages(settings, {path: None}, last_stage), {path: None})
