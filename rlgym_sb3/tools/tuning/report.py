"""Writes a study's folder: its result, and its tables as CSV."""

import csv
import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from optuna.trial import FrozenTrial

from rlgym_sb3.common.atomic_folders import FolderLayout, write_folder
from rlgym_sb3.common.credentials import masked
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.tools.tuning import sampling
from rlgym_sb3.tools.tuning.objective import Objective
from rlgym_sb3.tools.tuning.result import RESULT_FILE, result
from rlgym_sb3.tools.tuning.search import Search
from rlgym_sb3.tools.tuning.space import is_numbered
from rlgym_sb3.tools.tuning.study import Study
from rlgym_sb3.tools.tuning.trial_store import TrialAttributes
from rlgym_sb3.training.logs.log_files import as_cell

_BEST_LISTED = 10
_LONGEST_FOLDER_NAME = 60
_IDENTITY_FILE = ".study"
_LAYOUT = FolderLayout(key_file="history.csv", model_file=_IDENTITY_FILE, own=(), editable=(RESULT_FILE,))

Row = dict[str, Any]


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
    """A file that the user has edited is set aside, and so is the report of another study of the same name."""
    goal, trials, best = study.definition.goal, study.search.trials(), study.ranked()[:_BEST_LISTED]
    importances = sampling.importances(study.search.study)
    tables = {
        "best": [_row(trial, goal) for trial in best],
        "history": [_row(trial, goal) for trial in trials],
        "confirmation": [_row(trial, goal) for trial in study.confirmation.trials()],
        "importances": [{"setting": key, "importance": own} for key, own in importances.items()],
        "curves": [row for trial in trials for row in _curve(trial, goal)],
    }
    try:
        with write_folder(folder, _LAYOUT, keeps_model=True) as draft:
            identity = f"{study.storage.address} {study.definition.seed} {goal.model_dump_json()}"
            (draft / _IDENTITY_FILE).write_text(hashlib.sha256(os.fsencode(identity)).hexdigest(), "utf-8")
            if best:
                (draft / RESULT_FILE).write_text(result(study, search), "utf-8")
            for name, rows in tables.items():
                _write_table(draft / f"{name}.csv", rows)
            if best and with_pictures:
                from rlgym_sb3.tools.tuning.pictures import draw_study

                draw_study(study, best, study.verdict(), importances, draft)
    except OSError as error:
        raise UsageError(
            f"cannot write the report in {folder}: {error.strerror}. The study is whole: --n-trials 0 writes it again."
        ) from None


def _row(trial: FrozenTrial, goal: Objective) -> Row:
    facts = TrialAttributes.of(trial)
    row: Row = {"trial": trial.number if facts.of_trial is None else facts.of_trial, "state": trial.state.name.lower()}
    last = facts.evaluations[-1] if facts.evaluations else None
    row |= {"seed": facts.seed, "value": trial.value, "objective": last and last.objective}
    row |= {"steps": last and last.steps, "seconds": last and last.seconds}
    if goal.target is not None:
        reached = goal.reached(facts.evaluations)
        row |= {"steps_to_target": reached and round(reached.steps), "seconds_to_target": reached and reached.seconds}
    row |= {"cause": facts.cause and facts.cause.partition("\n")[0]} | trial.params
    return {key: own if is_numbered(own) else masked({key: own})[key] for key, own in row.items()}


def _curve(trial: FrozenTrial, goal: Objective) -> Iterator[Row]:
    for own in TrialAttributes.of(trial).evaluations:
        yield {
            "trial": trial.number,
            "steps": own.steps,
            "seconds": own.seconds,
            goal.objective: own.objective,
        } | own.figures


def _write_table(file: Path, rows: Sequence[Row]) -> None:
    keys = list({key: None for row in rows for key in row})
    with file.open("w", encoding="utf-8", newline="") as stream:
        lines: list[list[Any]] = [keys, *([row.get(key) for key in keys] for row in rows)] if rows else []
        csv.writer(stream, lineterminator="\n").writerows(map(as_cell, line) for line in lines)
