"""Plans a run with the settings of one of a study's trials, for `train --trial-id`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlgym_sb3.errors import UsageError
from rlgym_sb3.harness.config.entries import Entry
from rlgym_sb3.harness.env_sources import import_packages, resolve_env
from rlgym_sb3.harness.plan import Plan, plan_new_run
from rlgym_sb3.training_flags import USUAL_ALGO, USUAL_ENV, Location
from rlgym_sb3.tuning.definition import Definition, find_study, usual_name
from rlgym_sb3.tuning.ledger import Facts
from rlgym_sb3.tuning.options import checked_name
from rlgym_sb3.tuning.result import entry_of
from rlgym_sb3.tuning.space import overlap
from rlgym_sb3.tuning.storage import Address, open_storage
from rlgym_sb3.yaml_file import parse_yaml


def plan_trial(
    given: Mapping[str, Any], flags: Mapping[str, Any], storage: Location | None, log_folder: Path, trust: bool
) -> Plan:
    """:param given: The command's arguments that are not settings. Each that is None is the study's or the trial's."""
    import_packages(flags.get("gym_packages", []))
    name = given["study_name"] or usual_name(given["algo"] or USUAL_ALGO, resolve_env(given["env"] or USUAL_ENV).env_id)
    address, number = Address.read(storage, log_folder), given["trial_id"]
    if isinstance(address.place, Path) and not address.place.exists():
        raise UsageError(f"there is no storage {address}. Give the --storage or the --log-folder that tune had.")
    with open_storage(address) as opened:
        study = find_study(opened, checked_name(name))
        definition, trials = Definition.read(study), study.get_trials(deepcopy=False)
    if number >= len(trials):
        raise UsageError(f"the study {name!r} has {len(trials)} trials, numbered from 0, and so no trial {number}")
    if given["algo"] not in (None, definition.algo):
        raise UsageError(f"the study {name!r} is of {definition.algo}, not {given['algo']}")
    if (facts := Facts.of(trials[number])).entry is None:
        raise UsageError(f"trial {number} of the study {name!r} has no settings: {facts.cause or 'it has not begun'}")
    entry = Entry(f"trial {number} of the study {name!r}", entry_of(trials[number], definition.goal))
    import_packages(entry.content.get("gym_packages", []))
    if conf_file := given["conf_file"]:  # As in rl-zoo: the file, then the trial, then the flags.
        changes = parse_yaml(facts.changes or "") or {}
        flags = {key: own for key, own in changes.items() if not any(overlap(key, flag) for flag in flags)} | dict(
            flags
        )
    seed = facts.seed if given["seed"] is None else given["seed"]
    start = given["trained_agent"] or (None if given["distill"] else definition.start)
    env, stored = given["env"] or definition.env, None if conf_file else entry
    return plan_new_run(definition.algo, env, conf_file, flags, seed, start, given["distill"], trust, stored)
