"""Prints the report of `evaluate` as tables."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.table import Column, Table

from rlgym_sb3.common.console import plain_console
from rlgym_sb3.game.play_statistics import STATISTICS
from rlgym_sb3.training.evaluation.report import Report

_OF_NAMES = ("player", "opponent", "")
_PHYSICS = {"rust": "the Rust", "rlgym": "RLGym's", "env": "the env's own"}
_STARTS = {"mixed": "exact and open starts", "open": "open starts", "env": "the env's starts", "kickoff": "kickoffs"}
_SCALES = {"fixed": "on the fixed scale", "relative": "among these players alone"}


def print_tables(report: Report) -> None:
    console, results = plain_console(), report["results"]
    if "team_size" not in report:
        console.print(
            _table(("player", "episodes", "success (95%)", "return (95%)", "steps"), map(_episode_row, results))
        )
        return
    are_games = "games" in results[0]
    rules = f" ({', '.join(report['rules'])})" if report["rules"] else ""
    unit, start = "games" if are_games else "duels", _STARTS.get(report["start"], f"{report['start']} kickoffs")
    console.print(f"{report['team_size']} {unit} from {start}, in {_PHYSICS[report['physics']]} physics{rules}:")
    rows = [row for result in results for row in _with_parts(result, len(results))]
    heads = ("player", "opponent", "wins", "losses", "draws", "score (95%)", "own goals")
    console.print(_table(heads, map(_duel_row, rows)))
    if are_games:
        console.print(_table(("player", "opponent", "goals for a game (95%)", "against (95%)"), map(_goals_row, rows)))
    for result in results:
        if result["stopped_early"]:
            better = result["player" if result["score"] > 0.5 else "opponent"]
            pair = f"{result['player']} and {result['opponent']}"
            console.print(f"{pair} stopped after {result[unit]:,} {unit}, when {better} was clearly the better.")
    if len(results) == 1:
        console.print(_statistics_table(results[0]))
    if "ratings" in report:
        console.print(f"Each row's score against each column, and its rating {_SCALES[report['rating_scale']]}:")
        console.print(_cross_table(report))


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    columns = (Column(head, justify="left" if head in _OF_NAMES else "right", overflow="fold") for head in heads)
    table = Table(*columns, box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    return table


def _with_parts(result: Report, n_pairs: int) -> list[Report]:
    splits = {"in": result["by_team_size"], "from": result["by_start"] if n_pairs == 1 else {}}
    parts = {f"{word} {name}": part for word, split in splits.items() if len(split) > 1 for name, part in split.items()}
    return [result, *({**part, "player": "", "opponent": label} for label, part in parts.items())]


def _duel_row(result: Report) -> list[str]:
    return [
        result["player"],
        result["opponent"],
        *(f"{result[name]:,}" for name in ("wins", "losses", "draws")),
        _with_interval(result["score"], result["interval"], ".3f"),
        f"{result['own_goals']:,} : {result['opponent_own_goals']:,}",
    ]


def _goals_row(result: Report) -> list[str]:
    names = ("goals_for", "goals_against")
    goals = (_with_interval(result[f"{name}_per_game"], result[f"{name}_interval"], ".1f") for name in names)
    return [result["player"], result["opponent"], *goals]


def _statistics_table(result: Report) -> Table:
    sides = (result["statistics"], result["opponent_statistics"])
    rows = (
        [label, *("" if side[key] is None else format(side[key], form) for side in sides)]
        for key, (label, form, _) in STATISTICS.items()
    )
    return _table(("", result["player"], result["opponent"]), rows)


def _episode_row(result: Report) -> list[str]:
    return [
        result["player"],
        f"{result['episodes']:,}",
        _with_interval(result["success_rate"], result["success_interval"], ".3f"),
        _with_interval(result["mean_return"], result["return_interval"], ",.2f"),
        f"{result['mean_length']:,.0f}",
    ]


def _cross_table(report: Report) -> Table:
    ratings = report["ratings"]
    names = sorted(ratings, key=lambda name: -ratings[name]["mu"])
    scores = {}
    for result in report["results"]:
        scores[result["player"], result["opponent"]] = f"{result['score']:.2f}"
        scores[result["opponent"], result["player"]] = f"{1 - result['score']:.2f}"
    rows = []
    for rank, name in enumerate(names, 1):
        against = (scores.get((name, other), "") for other in names)
        rows.append([str(rank), name, *against, _with_interval(ratings[name]["mu"], ratings[name]["interval"], ".0f")])
    return _table(("", "player", *map(str, range(1, len(names) + 1)), "rating (95%)"), rows)


def _with_interval(value: float | None, interval: Any, form: str) -> str:
    if value is None:
        return "not judged"
    return f"{value:{form}}" + (f" ({interval[0]:{form}} to {interval[1]:{form}})" if interval else "")
