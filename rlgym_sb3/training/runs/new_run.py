"""Works out a new run from the command's arguments. The user's settings win over the shipped ones."""

import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.policy.networks import NetworkOptions
from rlgym_sb3.agents.public_bots.player import PublicBot
from rlgym_sb3.agents.storage.training_state import TRAINING_FOLDER
from rlgym_sb3.common.credentials import require_credentials
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.installation import package_versions
from rlgym_sb3.envs.load_agent import load_agent
from rlgym_sb3.tasks.parameters import TEAM_SPIRIT
from rlgym_sb3.tasks.registry import find_task, is_built_in
from rlgym_sb3.tasks.saving import stored_task
from rlgym_sb3.tasks.task import Task
from rlgym_sb3.training.algorithms import find_algorithm
from rlgym_sb3.training.checkpoints.restoring import OTHER_DESIGN
from rlgym_sb3.training.checkpoints.warm_start import WarmStart
from rlgym_sb3.training.config.algorithm_settings import AlgorithmSettings, PPOSettings
from rlgym_sb3.training.config.edits import differences, is_among, setting_at, with_flags_in_all_stages
from rlgym_sb3.training.config.entries import (
    IN_THE_FLAGS,
    Entry,
    read_entry,
    shipped_entries,
    shipped_file,
    validated,
    with_flags,
)
from rlgym_sb3.training.config.references import as_data, with_classes
from rlgym_sb3.training.config.settings import EXPLORATION, displaced_by, stage_ends
from rlgym_sb3.training.config.values import SEED_LIMIT, unpack
from rlgym_sb3.training.env_kwargs import as_changes_to, configured
from rlgym_sb3.training.env_names import EnvSource, NamedEnv, import_packages, resolve_env
from rlgym_sb3.training.runs.env_summary import WEIGHTS, overridden_in, summary_of_task
from rlgym_sb3.training.runs.extending import stretch_learning_rate
from rlgym_sb3.training.runs.record import RunRecord
from rlgym_sb3.training.runs.run_config import RunConfig

_IN_OTHER_TRAINERS: dict[str, Any] = {
    "precondition": False,
    "advantage_filter": 0,
    "use_masking": False,
    "ema_steps": 0,
    "play_temperature": 1,
    "stages": [],
}


def plan_new_run(
    algo: str,
    env: str,
    conf_file: str | None,
    flags: Mapping[str, Any],
    seed: int | None,
    trained_agent: str | None,
    teacher: str | None,
    stored: Entry | None = None,
) -> RunConfig:
    """:param stored: An entry from a study, in place of a file's."""
    if trained_agent and teacher:
        raise UsageError("-i takes a model as it is, and --distill teaches a new one: give only one")
    seed = secrets.randbelow(SEED_LIMIT) if seed is None else seed
    if not 0 <= seed < SEED_LIMIT:
        raise UsageError(f"the seed must be from 0 to {SEED_LIMIT - 1}, not {seed}")
    schema, file = find_algorithm(algo).schema, conf_file or shipped_file(algo)
    import_packages(flags.get("gym_packages", []))
    named = _find_env(env, file)
    entry = stored or read_entry(file, named.entry_keys)
    settings, notes = validated(schema, entry, flags), [f"Hyperparameters: {entry.place}"]
    is_shipped = not conf_file and not stored
    carried = _env_kwargs_left(entry, named) if is_shipped else {}

    def with_carried(place: str = entry.place) -> AlgorithmSettings:
        return validated(schema, Entry(place, with_flags(entry.content, carried)), flags)

    settings = with_carried() if carried else settings
    import_packages(settings.gym_packages)
    source = configured(named.source, settings.env_kwargs)
    task = source if isinstance(source, Task) else None
    if task and (left := _weights_left(algo, entry, is_shipped, named, task, settings.env_kwargs)):
        carried |= left
        settings = with_carried()
        notes.append(f"The task's own weights take the place of the shipped {' and '.join(left)}.")
    warm_start = WarmStart(trained_agent) if trained_agent else None
    if warm_start is not None and (state := warm_start.training_state) is not None and stored is None:
        place = f"{warm_start.path / TRAINING_FOLDER}, with the settings that it had in {state.trainer}"
        carried |= _imported_settings(state.settings, schema, entry.content if conf_file else {})
        settings = with_carried(place)
        notes.append(f"{'Under' if conf_file else 'Over'} those: {place}")
    users_keys = flags.keys() if is_shipped else settings.model_fields_set
    is_unset = "play_temperature" in schema.model_fields.keys() - users_keys
    if warm_start is not None and warm_start.play_temperature != 1 and is_unset:
        carried["play_temperature"] = warm_start.play_temperature
        settings = with_carried(f"-i {warm_start.path}")
    # The shipped rates are for a policy that has nothing to lose, or one that a teacher's loss holds in place.
    if is_rate_lowered := bool(teacher) and is_shipped and not users_keys & {"learning_rate", "teacher_coef"}:
        carried["learning_rate"] = 3e-4 if getattr(settings, "precondition", False) else 1e-4
        settings = with_carried()
        notes.append(f"The learning rate is {carried['learning_rate']:g}, so that the student keeps what it is taught.")
    settings = with_flags_in_all_stages(settings, flags)
    if warm_start is not None:
        settings = _with_design_of(warm_start, settings, flags)
        notes.append(f"Starting from {warm_start.path}, with its network and its {warm_start.steps:,} steps")
    first_step = warm_start.steps if warm_start else 0
    shipped = shipped_schedules(algo, settings, flags, has_own_file=not is_shipped)
    if first_step and (schedules := settings.by_step_count()):
        for names, start in ((shipped, "go on from that step"), (schedules.keys() - shipped.keys(), "count from here")):
            notes += [f"The schedules of {', '.join(sorted(names))} {start}."] if names else []
    teaching = None if teacher is None else find_teacher(teacher, source)
    record = RunRecord(
        algo=algo,
        env=env,
        seed=seed,
        tracking_id=secrets.token_hex(8),
        working_folder=str(Path.cwd()),
        first_step=first_step,
        schedules_start=first_step,
        shipped_schedules=shipped,
        trained_agent=trained_agent,
        teacher=teacher,
        public_teacher=_public_teacher(teaching, warm_start),
        conf_file=conf_file,
        bases=list(named.bases),
        entry=entry.content,
        settings=settings.stored(),
        task=stored_task(task) if task else None,
        overridden_in_task=overridden_in(named.source, settings.env_kwargs),
        env_summary=summary_of_task(task, settings.items_of("task_parameters")) if task else None,
        versions=package_versions(),
    )
    config = RunConfig(record, named.env_id, source, settings, None, warm_start, teaching, notes, carried)
    if teacher and not config.curriculum().needs_teacher(first_step):
        if not settings.distill_steps:
            raise UsageError("--distill would teach nothing with distill_steps at 0: give that, or a teacher_coef")
        if not is_rate_lowered:
            notes.append("After distillation, a learning rate above about 1e-4 undoes part of it.")
    config.eval_changes = as_changes_to(source, named.source, settings.env_kwargs, settings.eval_env_kwargs)
    stretch_learning_rate(config, is_budget_new=bool(warm_start) or "n_timesteps" in flags)
    require_credentials(config.record.settings, "Give it in the file, or with a flag.")
    return config


def _public_teacher(teacher: Agent | PublicBot | None, warm_start: WarmStart | None) -> str | None:
    if teacher is None:
        return warm_start.public_teacher if warm_start else None
    return teacher.bot if isinstance(teacher, PublicBot) else teacher.training_spec.public_teacher


def find_teacher(name: str, env: EnvSource) -> Agent | PublicBot:
    """A bare zip file counts as trained on `env`."""
    if not isinstance(teacher := load_agent(name, env=env), Agent | PublicBot):
        raise UsageError(f"--distill takes a trained agent or a public bot, and {name} is a scripted bot")
    return teacher


def _find_env(env: str, conf_file: str | Path) -> NamedEnv:
    """An id may be registered by the packages that its own entry names."""
    try:
        return resolve_env(env)
    except UsageError as unknown:
        try:
            packages = read_entry(conf_file, [env, "gymnasium", "default"]).content["gym_packages"]
        except (UsageError, KeyError):
            raise unknown from unknown.__cause__
    import_packages(packages)
    return resolve_env(env)


def _imported_settings(
    settings: Mapping[str, Any], schema: type[AlgorithmSettings], in_file: Mapping[str, Any]
) -> dict[str, Any]:
    """Those of an imported agent's that this algorithm has, and that the user's own file does not give."""
    lacking = PPOSettings.model_fields.keys() - schema.model_fields.keys()
    left_out = {*lacking, *(in_file.keys() - {"policy_kwargs"}), *displaced_by(in_file)}
    if "optimizer_" in str(in_file.get("policy_kwargs")):
        left_out.add("policy_kwargs")
    return {
        key: value for key, value in {**_IN_OTHER_TRAINERS, **settings}.items() if key.partition(".")[0] not in left_out
    }


def _with_design_of(warm_start: WarmStart, settings: AlgorithmSettings, flags: Mapping[str, Any]) -> Any:
    """As in rl-zoo, the network is the trained one's, whatever the file says."""
    design, stored = dict(warm_start.design), settings.stored()
    if "policy_kwargs" in design:
        optimizer = {key: value for key, value in settings.policy_kwargs.items() if key.startswith("optimizer_")}
        design["policy_kwargs"] = design["policy_kwargs"] | optimizer
    if "use_sde" in stored:
        design.setdefault("use_sde", False)
    if "use_masking" in stored and warm_start.is_masked:
        design["use_masking"] = True
    inherited = validated(type(settings), Entry(f"-i {warm_start.path}", with_flags(stored, design)), {})
    # A class has several names.
    trained, asked = (
        {**each.stored(), "policy_kwargs": as_data(with_classes(each.policy_kwargs))} for each in (inherited, settings)
    )
    for path, change in differences(trained, asked):
        is_asked = any(f"{path}.".startswith(f"{flag}.") for flag in flags)
        if is_asked and not _is_written_differently(path, inherited, settings):
            reason = f"this asks for another network than {warm_start.path} has: {change}. {OTHER_DESIGN}"
            raise UsageError(reason, place=IN_THE_FLAGS)
    return inherited


def _is_written_differently(path: str, inherited: AlgorithmSettings, asked: AlgorithmSettings) -> bool:
    """Whether only one of the two spells out a default, or where a task has its entities."""
    key = path.removeprefix("policy_kwargs.")
    before, now = (each.policy_kwargs.get(key) for each in (inherited, asked))
    if key == "net_arch":  # If it is not the default after all, the weights will not fit.
        return before is None
    return key in NetworkOptions.model_fields and not now and (not before or key == "entities")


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


def _env_kwargs_left(entry: Entry, named: NamedEnv) -> dict[str, Any]:
    """For a shipped entry: as a flag, its `env_kwargs` without those that the user's own task has changed."""
    if not isinstance(task := named.source, Task):
        return {}
    base, shipped = _base_of(named), unpack(entry.content.get("env_kwargs")) or {}
    left = {key: value for key, value in shipped.items() if getattr(task, key, None) == getattr(base, key, None)}
    return {} if left == shipped else {"env_kwargs": left}


def _weights_left(
    algo: str, entry: Entry, is_shipped: bool, named: NamedEnv, task: Task, env_kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    """As flags, the entry's weights and team spirit, without those that were shipped for other rewards or starts."""

    def is_users_own(key: str) -> bool:
        return key in env_kwargs or getattr(task, key) != getattr(_base_of(named), key)

    left: dict[str, Any] = {}
    if isinstance(parameters := entry.content.get("task_parameters"), dict) and (spirit := parameters.get(TEAM_SPIRIT)):
        shipped = (setting_at(each, f"task_parameters.{TEAM_SPIRIT}") for each in shipped_entries(algo).values())
        has_its_own = any(term.team_spirit for term in task.rewards.values())
        if is_users_own("rewards") if is_shipped else has_its_own and spirit in shipped:
            left["task_parameters"] = {name: value for name, value in parameters.items() if name != TEAM_SPIRIT}
    for mix, key in WEIGHTS.items():
        if not isinstance(weights := entry.content.get(mix), dict):
            continue
        if is_shipped:
            gone = set(weights) if is_users_own(key) else set()
        else:
            gone = _copied_for_other_weights(algo, mix, weights, summary_of_task(task)[mix])
        if gone:
            left[mix] = {name: value for name, value in weights.items() if name not in gone}
    return left


def _copied_for_other_weights(
    algo: str, mix: str, weights: Mapping[str, Any], in_task: Mapping[str, float]
) -> set[str]:
    return {
        name
        for env_id, shipped in shipped_entries(algo).items()
        if is_built_in(env_id)
        for name, value in shipped.get(mix, {}).items()
        if weights.get(name) == value and in_task.get(name) != summary_of_task(find_task(env_id))[mix].get(name)
    }


def _base_of(named: NamedEnv) -> Task:
    return next((find_task(base) for base in (*named.bases, named.env_id) if is_built_in(base)), None) or Task()
