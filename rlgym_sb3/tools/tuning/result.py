"""The settings that a study has chosen, as an entry for `train --conf-file` that says how it was obtained."""

import textwrap
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from optuna.trial import FrozenTrial

from rlgym_sb3.common.credentials import with_placeholders
from rlgym_sb3.tools.tuning.objective import Objective
from rlgym_sb3.tools.tuning.search import Search
from rlgym_sb3.tools.tuning.study import Candidate, Study
from rlgym_sb3.tools.tuning.trial_store import TrialAttributes
from rlgym_sb3.training.runs.folder import as_yaml

RESULT_FILE = "best.yml"

_WIDTH = 120


def with_budget(entry: dict[str, Any], goal: Objective, runs: Sequence[FrozenTrial]) -> dict[str, Any]:
    """That is the steps that a trial had, or that the `runs` of its entry made in their seconds."""
    budgets = [steps for own in runs if (steps := goal.steps_in_budget(TrialAttributes.of(own).evaluations))]
    return entry | ({"n_timesteps": round(fmean(budgets))} if budgets else {})


def result(study: Study, search: Search) -> str:
    """Of a study that has a complete trial."""
    verdict, definition = study.verdict(), study.definition
    winner = verdict.winner if verdict else Candidate(study.ranked()[0], [], [])
    comment = textwrap.fill(provenance(study), _WIDTH, initial_indent="# ", subsequent_indent="# ")
    key = as_yaml({definition.env_id: None}).removesuffix(" null\n")
    entry = with_budget(search.entry_of(winner.trial), definition.goal, winner.runs or [winner.trial])
    return f"{comment}\n{key}\n{textwrap.indent(as_yaml(with_placeholders(entry)), '  ')}"


def provenance(study: Study) -> str:
    verdict, definition, goal = study.verdict(), study.definition, study.definition.goal
    count = sum(
        own.state.is_finished() and not TrialAttributes.of(own).was_interrupted for own in study.search.trials()
    )
    start = f" from a model of {definition.first_step:,} steps (train it with -i)" if definition.start else ""
    head = f"Study {study.name!r}, {count} trial{'s' * (count > 1)} of {goal.budget_in_words}{start}"
    if verdict is None:
        best = study.ranked()[0]
        return (
            f"{head}: trial {best.number}, not confirmed on fresh seeds. {goal.title}: {goal.show(study.figure(best))}."
        )
    means = f"Mean {goal.title} on {study.n_seeds} fresh seed{'s' * (study.n_seeds > 1)}: {_mean(verdict.winner, goal)}"
    if verdict.winner is verdict.current:
        return f"{head}: none beat these settings, which it began with. {means}."
    before = _mean(verdict.current, goal)
    by = ", by the tie-break" if verdict.winner.mean == verdict.current.mean else ""
    return f"{head}: trial {verdict.winner.trial.number}{by}. {means}. The settings before it: {before}."


def summary(study: Study) -> str:
    """For the console."""
    verdict, goal, lines = study.verdict(), study.definition.goal, []
    for own in verdict.candidates if verdict else ():
        values = ", ".join("failed" if run.value is None else goal.show(study.figure(run)) for run in own.runs)
        role = " (current)" if verdict and own is verdict.current else ""
        lines.append(f"  trial {own.trial.number}{role}: {_mean(own, goal)} ({values})")
    return "\n".join([provenance(study), *lines])


def _mean(candidate: Candidate, goal: Objective) -> str:
    """A miss has a value only for ranking, so no mean that includes one is shown."""
    if candidate.mean is None:
        return "a failure"
    if misses := sum(map(goal.is_miss, candidate.figures)):
        return f"missed on {misses} of {len(candidate.runs)}"
    return goal.show(candidate.mean)
