"""Plans a run with the settings of one of a study's trials, for `train --trial-id`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlgym_sb3.common.credentials import require_credentials, with_credentials
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.trust import require_trust
from rlgym_sb3.common.yaml_file import parse_yaml
from rlgym_sb3.tools.cli.flags import USUAL_ALGO, USUAL_ENV, Location
from rlgym_sb3.tools.tuning.options import checked_name
from rlgym_sb3.tools.tuning.report import with_budget
from rlgym_sb3.tools.tuning.space import overlap
from rlgym_sb3.tools.tuning.storage import Address, open_storage
from rlgym_sb3.tools.tuning.study import StudyDefinition, TrialAttributes, find_study, usual_name
from rlgym_sb3.training.config.entries import Entry, with_flags
from rlgym_sb3.training.env_names import import_packages, resolve_env
from rlgym_sb3.training.runs.new_run import plan_new_run
from rlgym_sb3.training.runs.run_config import RunConfig
from rlgym_sb3.training.runs.trust import code_named_by


def plan_trial(
    given: Mapping[str, Any], flags: Mapping[str, Any], storage: Location | None, log_folder: Path
) -> RunConfig:
    """:param given: The command's arguments that are not settings. Each that is None is the study's or the trial's."""
    import_packages(flags.get("gym_packages", []))
    name = given["study_name"] or usual_name(given["algo"] or USUAL_ALGO, resolve_env(given["env"] or USUAL_ENV).env_id)
    address, number = Address.read(storage, log_folder), given["trial_id"]
    if isinstance(address.place, Path) and not address.place.exists():
        raise UsageError(f"there is no storage {address}. Give the --storage or the --log-folder that tune had.")
    with open_storage(address) as opened:
        study = find_study(opened, checked_name(name))
        definition, trials = StudyDefinition.read(study), study.get_trials(deepcopy=False)
    if number >= len(trials):
        raise UsageError(f"the study {name!r} has {len(trials)} trials, numbered from 0, and so no trial {number}")
    if given["algo"] not in (None, definition.algo):
        raise UsageError(f"the study {name!r} is of {definition.algo}, not {given['algo']}")
    if (facts := TrialAttributes.of(trials[number])).entry is None:
        reason = facts.cause or "it has not begun, or is a branch of a run"
        raise UsageError(f"trial {number} of the study {name!r} has no settings: {reason}")
    place, conf_file = f"trial {number} of the study {name!r}", given["conf_file"]
    if conf_file:  # As in rl-zoo: the file, then the trial, then the flags.
        changes = _settings_in(facts.changes or "", place)
        stored = {key: value for key, value in changes.items() if not any(overlap(key, flag) for flag in flags)}
    else:
        stored = with_budget(_settings_in(facts.entry, place), definition.goal, [trials[number]])
    env = given["env"] or facts.env or definition.env
    if not facts.is_signed_here():
        users_code = code_named_by(flags, given["env"])
        if code := [name for name in code_named_by(stored, env) if name not in users_code]:
            require_trust(f"{place} has no signature of this machine, and would run {', '.join(code):.500}")
    remedy = "Give it again with -params or --env-kwargs."
    require_credentials(stored if conf_file else with_flags(stored, flags), remedy)
    import_packages(stored.get("gym_packages", []))
    seed = facts.seed if given["seed"] is None else given["seed"]
    start = given["trained_agent"] or (None if given["distill"] else definition.unchanged_start())
    flags, entry = (stored | dict(flags), None) if conf_file else (flags, Entry(place, stored))
    return plan_new_run(definition.algo, env, conf_file, flags, seed, start, given["distill"], entry)


def _settings_in(text: str, place: str) -> dict[str, Any]:
    if not isinstance(settings := parse_yaml(text) or {}, dict):
        raise UsageError(f"{place} is damaged: its settings are no mapping")
    return dict(with_credentials(settings))
