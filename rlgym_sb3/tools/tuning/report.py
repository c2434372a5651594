"""Writes a study's report: the settings that it has chosen, its tables and its pictures."""

import csv
import hashlib
import json
import os
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import zip_longest
from pathlib import Path
from statistics import fmean
from typing import Any

from optuna.trial import FrozenTrial

from rlgym_sb3.common.atomic_folders import FolderLayout, write_folder
from rlgym_sb3.common.credentials import masked, with_placeholders
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.tools.tuning import sampling
from rlgym_sb3.tools.tuning.objective import Objective, last_in_each_env
from rlgym_sb3.tools.tuning.search import Search
from rlgym_sb3.tools.tuning.space import is_numbered
from rlgym_sb3.tools.tuning.study import Candidate, Study, StudyDefinition, TrialAttributes
from rlgym_sb3.training.config.values import MOST_STEPS
from rlgym_sb3.training.logs.log_files import as_cell
from rlgym_sb3.training.runs.folder import as_yaml

RESULT_FILE = "best.yml"

_BEST_LISTED = 10
_LONGEST_FOLDER_NAME = 60
_IDENTITY_FILE = ".study"
_LAYOUT = FolderLayout(key_file="history.csv", model_file=_IDENTITY_FILE, replaced=(), editable=(RESULT_FILE,))

Row = dict[str, Any]
_WIDTH = 120
_ARGUMENTS = ("_kwargs", "_wrapper", "callback", "wandb")


def make_folder(log_folder: Path, study_name: str) -> Path:
    """A name that is no plain file name gets a digest, so that two such stay apart."""
    name = re.sub(r"[^\w-]", "_", study_name)[:_LONGEST_FOLDER_NAME]
    name += "" if name == study_name else f"-{hashlib.sha256(study_name.encode()).hexdigest()[:8]}"
    try:
        (folder := log_folder / "studies" / name).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot make the study's folder in {log_folder}: {error.strerror}") from None
    return folder


def write_report(study: Study, search: Search, folder: Path, with_pictures: bool) -> None:
    goal, trials, best = study.definition.goal, study.search.trials(), study.ranked()[:_BEST_LISTED]
    importances, env_ids = sampling.importances(study.search.study), study.definition.env_ids
    row = partial(_row, definition=study.definition, current=search.current_values())
    tables = {
        "best": list(map(row, best)),
        "history": list(map(row, trials)),
        "confirmation": list(map(row, study.confirmation.trials())),
        "importances": [{"setting": key, "importance": share} for key, share in importances.items()],
        "curves": [
            {"trial": trial.number, **({"env": env_ids[at.env]} if len(env_ids) > 1 else {})}
            | {"steps": at.steps, "seconds": at.seconds, goal.objective: at.objective, **at.figures}
            for trial in trials
            for at in TrialAttributes.of(trial).evaluations
        ],
    }

    def draw(draft: Path) -> None:
        if best and with_pictures:
            from rlgym_sb3.tools.tuning.pictures import draw_study  # Only they need matplotlib.

            draw_study(study, best, importances, draft)

    identity = f"{study.storage.address} {study.definition.seed} {goal.model_dump_json()}"
    try:
        write_files(folder, identity, _best_settings(study, search) if best else None, tables, draw)
    except OSError as error:
        raise UsageError(
            f"cannot write the report in {folder}: {error.strerror}. The study is whole: --n-trials 0 writes it again."
        ) from None


def write_files(
    folder: Path,
    identity: str,
    conf_file: str | None,
    tables: Mapping[str, Sequence[Row]],
    draw: Callable[[Path], None] = lambda draft: None,
) -> None:
    """A file that the user has edited is set aside, and so is a report with another identity."""
    with write_folder(folder, _LAYOUT, keeps_model=True) as draft:
        (draft / _IDENTITY_FILE).write_text(hashlib.sha256(os.fsencode(identity)).hexdigest(), "utf-8")
        if conf_file:
            (draft / RESULT_FILE).write_text(conf_file, "utf-8")
        for name, rows in tables.items():
            _write_table(draft / f"{name}.csv", rows)
        draw(draft)


def _row(trial: FrozenTrial, definition: StudyDefinition, current: Row) -> Row:
    """:param current: The current settings. Their trial has as parameters only those that lie in the space."""
    facts, goal = TrialAttributes.of(trial), definition.goal
    row: Row = {"trial": trial.number if facts.of_trial is None else facts.of_trial, "state": trial.state.name.lower()}
    lasts = last_in_each_env(facts.evaluations)
    row |= {
        "seed": facts.seed,
        "value": trial.value,
        "objective": fmean(at.objective for at in lasts) if lasts else None,
    }
    if definition.other_envs:
        row |= {f"in {env_id}": last and last.objective for env_id, last in zip_longest(definition.env_ids, lasts)}
    row |= {unit: sum(getattr(at, unit) for at in lasts) if lasts else None for unit in ("steps", "seconds")}
    if goal.target is not None:
        reached = goal.reached(facts.evaluations)
        row |= {"steps_to_target": reached and round(reached.steps), "seconds_to_target": reached and reached.seconds}
        row["value"] = trial.value and round(trial.value, None if goal.unit == "steps" else 6)
    row |= {"cause": facts.cause and facts.cause.partition("\n")[0]}
    if facts.is_current:
        row |= {
            key: json.dumps(_whole(now)) if isinstance(now, list | dict) else now
            for key, now in masked(current).items()
        }
    row |= trial.params
    return {key: cell if is_numbered(cell) else masked({key: cell})[key] for key, cell in row.items()}


def _write_table(file: Path, rows: Sequence[Row]) -> None:
    keys = list({key: None for row in rows for key in row})
    with file.open("w", encoding="utf-8", newline="") as stream:
        lines: list[list[Any]] = [keys, *([_whole(row.get(key)) for key in keys] for row in rows)] if rows else []
        csv.writer(stream, lineterminator="\n").writerows(map(as_cell, line) for line in lines)


def _whole(value: Any) -> Any:
    """With an int for each whole number, such as 1e6. The arguments of a user's own code keep their types."""
    if isinstance(value, dict):
        return {_whole(key): item if str(key).endswith(_ARGUMENTS) else _whole(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_whole, value))
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) <= MOST_STEPS else value


def with_budget(entry: dict[str, Any], goal: Objective, runs: Sequence[FrozenTrial]) -> dict[str, Any]:
    """That is the steps that a trial had, or that the `runs` of its entry made in their seconds."""
    steps = goal.steps_in_budget([at for run in runs for at in last_in_each_env(TrialAttributes.of(run).evaluations)])
    return entry | ({"n_timesteps": steps} if steps else {})


def _best_settings(study: Study, search: Search) -> str:
    """An entry for `train --conf-file` that says how it was obtained. The study has a complete trial."""
    verdict, definition = study.verdict(), study.definition
    winner = verdict.winner if verdict else Candidate(study.ranked()[0], [], [])
    entry = with_budget(search.entry_of(winner.trial), definition.goal, winner.runs or [winner.trial])
    return as_conf_file(_provenance(study), "default" if definition.other_envs else definition.env_id, entry)


def as_conf_file(comment: str, env_id: str, entry: dict[str, Any]) -> str:
    comment = textwrap.fill(comment, _WIDTH, initial_indent="# ", subsequent_indent="# ")
    key = as_yaml({env_id: None}).removesuffix(" null\n")
    return f"{comment}\n{key}\n{textwrap.indent(as_yaml(_whole(with_placeholders(entry))), '  ')}"


def _provenance(study: Study) -> str:
    verdict, definition, goal = study.verdict(), study.definition, study.definition.goal
    finished = (trial for trial in study.search.trials() if trial.state.is_finished())
    count = sum(not TrialAttributes.of(trial).was_interrupted for trial in finished)
    start = f" from a model of {definition.first_step:,} steps (train it with -i)" if definition.start else ""
    head = f"Study {study.name!r}, {count} trial{'s' * (count > 1)} of {goal.budget_in_words}{start}"
    head += f", in each of {', '.join(definition.env_ids)}" if definition.other_envs else ""
    if verdict is None:
        best = study.ranked()[0]
        figure = goal.show(study.figure(best))
        return f"{head}: trial {best.number}, not confirmed on fresh seeds. {goal.title}: {figure}."
    means = f"Mean {goal.title} on {study.n_seeds} fresh seed{'s' * (study.n_seeds > 1)}: {_mean(verdict.winner, goal)}"
    if verdict.winner is verdict.current:
        return f"{head}: none beat these settings, which it began with. {means}."
    before = _mean(verdict.current, goal)
    by = ", by the tie-break" if verdict.winner.mean == verdict.current.mean else ""
    return f"{head}: trial {verdict.winner.trial.number}{by}. {means}. The settings before it: {before}."


def summary(study: Study) -> str:
    """For the console."""
    verdict, goal, lines = study.verdict(), study.definition.goal, []
    for candidate in verdict.candidates if verdict else ():
        values = ", ".join("failed" if run.value is None else goal.show(study.figure(run)) for run in candidate.runs)
        role = " (current)" if verdict and candidate is verdict.current else ""
        lines.append(f"  trial {candidate.trial.number}{role}: {_mean(candidate, goal)} ({values})")
    return "\n".join([_provenance(study), *lines])


def _mean(candidate: Candidate, goal: Objective) -> str:
    """A miss has a value only for ranking, so no mean that includes one is shown."""
    if candidate.mean is None:
        return "a failure"
    if misses := sum(map(goal.is_miss, candidate.figures)):
        return f"missed on {misses} of {len(candidate.runs)}"
    return goal.show(candidate.mean)
