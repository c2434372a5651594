"""Draws the pictures of a study's report."""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from optuna.trial import FrozenTrial, TrialState

from rlgym_sb3.tools.plotting.figure import chart_style
from rlgym_sb3.tools.tuning.objective import Objective
from rlgym_sb3.tools.tuning.study import Study, TrialAttributes, Verdict

_CURVES_IN_COLOUR = 3
_LONGEST_LABEL = 60


def draw_study(study: Study, best: Sequence[FrozenTrial], importances: Mapping[str, float], folder: Path) -> None:
    """Optuna's own plots know neither confirmations nor seconds, and use pyplot's global state."""
    goal = study.definition.goal
    pictures: dict[str, Callable[[Axes], None]] = {
        "best": lambda axes: _draw_best(axes, study, best, study.verdict()),
        "history": lambda axes: _draw_history(axes, study, goal),
        "importances": lambda axes: _draw_importances(axes, importances),
        "curves": lambda axes: _draw_curves(axes, study, best, goal),
    }
    with chart_style():
        for name, draw in pictures.items():
            figure = Figure(figsize=(8, 4.5), layout="constrained")
            axes = figure.add_subplot(title=study.name[:_LONGEST_LABEL])
            draw(axes)
            if axes.get_legend_handles_labels()[0]:
                figure.legend(loc="outside lower center", ncols=5, frameon=False)
            figure.savefig(folder / f"{name}.png", dpi=120)


def _draw_best(axes: Axes, study: Study, best: Sequence[FrozenTrial], verdict: Verdict | None) -> None:
    goal = study.definition.goal
    confirmed = {candidate.trial.number: candidate for candidate in verdict.candidates} if verdict else {}
    trials = {trial.number: trial for trial in (*best, *(candidate.trial for candidate in confirmed.values()))}
    rows = {number: row for row, number in enumerate(trials)}
    searched = [(study.figure(trial), rows[number]) for number, trial in trials.items() if trial.value is not None]
    axes.scatter(*zip(*searched, strict=True), color="0.5", marker="x", label="in the search")
    runs = [(figure, rows[number]) for number, candidate in confirmed.items() for figure in candidate.figures]
    if runs:
        axes.scatter(*zip(*runs, strict=True), color="C0", alpha=0.6, label="on a fresh seed")
    if means := [
        (candidate.mean, rows[number]) for number, candidate in confirmed.items() if candidate.mean is not None
    ]:
        axes.plot(*zip(*means, strict=True), "|", color="C1", markersize=18, markeredgewidth=3, label="their mean")
    if goal.target is not None and any(goal.is_miss(value) for value, _ in (*searched, *runs)):
        axes.axvline(goal.budget, color="C3", linestyle=":", label="beyond this, missed")
    axes.set_yticks(range(len(rows)), map(_name, trials.values()))
    axes.set(xlabel=goal.title, ylim=(len(rows) - 0.5, -0.5))


def _draw_history(axes: Axes, study: Study, goal: Objective) -> None:
    for state, color, marker in ((TrialState.COMPLETE, "C0", "o"), (TrialState.PRUNED, "0.6", "x")):
        if points := [
            (trial.number, study.figure(trial)) for trial in study.search.trials(state) if trial.value is not None
        ]:
            axes.scatter(*zip(*points, strict=True), color=color, marker=marker, label=state.name.lower())
    complete = study.search.trials(TrialState.COMPLETE)
    leading = list(accumulate(map(study.figure, complete), min if goal.is_lower_better else max))
    axes.step([trial.number for trial in complete], leading, where="post", color="C1", label="best so far")
    if failed := [trial.number for trial in study.search.trials(TrialState.FAIL)]:
        axes.plot(failed, [0.02] * len(failed), "v", color="C3", transform=axes.get_xaxis_transform(), label="failed")
    if goal.target is not None:
        axes.axhline(goal.budget, color="C3", linestyle=":", label="above this, missed")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="trial", ylabel=goal.title)


def _draw_importances(axes: Axes, importances: Mapping[str, float]) -> None:
    axes.barh(range(len(importances)), list(importances.values()))
    axes.set_yticks(range(len(importances)), (key[:_LONGEST_LABEL] for key in importances))
    axes.invert_yaxis()
    axes.set(xlabel="importance (PED-ANOVA)" if importances else "too few different trials to tell importances")


def _draw_curves(axes: Axes, study: Study, best: Sequence[FrozenTrial], goal: Objective) -> None:
    colors = {trial.number: f"C{rank}" for rank, trial in enumerate(best[:_CURVES_IN_COLOUR])}
    for trial in study.search.trials():
        facts = TrialAttributes.of(trial)
        spent = [at.env * goal.budget + getattr(at, goal.unit) for at in facts.evaluations]
        points = spent, [at.objective for at in facts.evaluations]
        if color := colors.get(trial.number, facts.is_current and not facts.was_interrupted and "black"):
            axes.plot(*points, ".-", color=color, label=_name(trial), zorder=3)
        else:
            axes.plot(*points, color="0.75", linewidth=0.8)
    if goal.target is not None:
        axes.axhline(goal.target, color="C3", linestyle=":", label="target")
    axes.set(xlabel=goal.unit + ", in one env after another" * bool(study.definition.other_envs), ylabel=goal.objective)


def _name(trial: FrozenTrial) -> str:
    return f"trial {trial.number}" + " (current)" * TrialAttributes.of(trial).is_current
