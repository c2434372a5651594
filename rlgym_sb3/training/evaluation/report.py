"""The results of `evaluate` as plain data."""

from typing import Any

import numpy as np
from rlgym.rocket_league.common_values import TICKS_PER_SECOND

from rlgym_sb3.training.evaluation.duels import DuelFormat
from rlgym_sb3.training.evaluation.episodes import EpisodeResults
from rlgym_sb3.training.evaluation.intervals import count_interval, mean_interval, share_interval
from rlgym_sb3.training.evaluation.ratings import Rating
from rlgym_sb3.training.evaluation.results import DuelResults, Goal

Report = dict[str, Any]

_SIDES = ("player", "opponent")
_DETAILS = ("heat_maps", "goals")


def duel_entry(results: DuelResults, form: DuelFormat) -> Report:
    unit = "game" if form.is_whole_game else "duel"
    entry: Report = {
        f"{unit}s": results.duels,
        **{name: getattr(results, name) for name in ("wins", "losses", "draws", "score")},
        "interval": list(results.interval),
    }
    for side, name in enumerate(("goals_for", "goals_against")):
        entry[name] = sum(goals := results.goals_of(side))
        if form.is_whole_game:
            entry |= {f"{name}_per_game": entry[name] / results.duels, f"{name}_interval": list(count_interval(goals))}
    if form.is_whole_game:
        entry["overtimes"] = results.overtimes
    for side, whose in enumerate(("", "opponent_")):
        entry[f"{whose}own_goals"] = results.own_goals[side]
        entry[f"{whose}touches_per_{unit}"] = results.touches[side] / results.duels
        entry[f"{whose}statistics"] = results.statistics(side)
    entry[f"seconds_per_{unit}"] = results.ticks / TICKS_PER_SECOND / results.duels
    for split, parts in results.parts.items():
        entry[split] = {label: duel_entry(parts[label], form) for label in sorted(parts)}
    if results.heat_maps is not None:
        entry["heat_maps"] = dict(zip((*_SIDES, "ball"), results.heat_maps, strict=True))
        entry["goals"] = list(map(_goal_entry, sorted(results.goals, key=lambda goal: (goal.number, goal.seconds))))
    return entry


def _goal_entry(goal: Goal) -> Report:
    entry = goal._asdict()
    return entry | {"by": _SIDES[entry.pop("side")]}


def without_details(report: Report) -> Report:
    """The heat maps and the goals are for the HTML page alone."""
    kept = {key: value for key, value in report.items() if key not in _DETAILS}
    return kept | ({"results": list(map(without_details, kept["results"]))} if "results" in kept else {})


def rating_entry(rating: Rating) -> Report:
    return rating._asdict() | {"interval": list(rating.interval)}


def episode_entry(name: str, episodes: EpisodeResults) -> Report:
    successes, spread = sum(episodes.successes), mean_interval(episodes.returns)
    success_spread = list(share_interval(successes, 0, len(episodes.successes) - successes))
    return {
        "player": name,
        "episodes": len(episodes.returns),
        "success_rate": episodes.success_rate,
        "success_interval": success_spread if episodes.successes else None,
        "mean_return": episodes.mean_return,
        "return_interval": spread and list(spread),
        "mean_length": float(np.mean(episodes.lengths)),
    }
