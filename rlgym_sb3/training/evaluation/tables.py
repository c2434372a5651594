"""Shows the results of `evaluate` to a person."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.table import Column, Table

from rlgym_sb3.common.console import plain_console
from rlgym_sb3.training.evaluation.tournament import Results


def show(report: Results) -> None:
    console, results = plain_console(), report["results"]
    if "team_size" not in report:
        console.print(_table(("player", "episodes", "success (95%)", "return (95%)", "steps"), map(_episodes, results)))
        return
    physics = {"rust": "the Rust", "rlgym": "RLGym's", "env": "the env's own"}[report["physics"]]
    rules = f" ({', '.join(report['rules'])})" if report["rules"] else ""
    console.print(f"{report['team_size']} in {physics} physics{rules}, {results[0]['duels']:,} duels a pair:")
    heads = ("player", "opponent", "wins", "losses", "draws", "score (95%)", "own goals", "touches a duel")
    console.print(_table(heads, (_duels(row) for result in results for row in _with_team_sizes(result))))
    if "ratings" in report:
        console.print("Each row's score against each column, and its openskill rating:")
        console.print(_cross_table(report))


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    justified = (Column(head, justify="left" if head in ("player", "opponent") else "right") for head in heads)
    table = Table(*justified, box=box.SIMPLE_HEAD)
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(*row)
    return table


def _with_team_sizes(result: Results) -> list[Results]:
    parts = result["by_team_size"] if len(result["by_team_size"]) > 1 else {}
    return [result, *({**part, "player": "", "opponent": f"in {name}"} for name, part in parts.items())]


def _duels(result: Results) -> list[str]:
    return [
        result["player"],
        result["opponent"],
        *(f"{result[name]:,}" for name in ("wins", "losses", "draws")),
        _with_interval(result["score"], result["interval"], ".3f"),
        f"{result['own_goals']:,} : {result['opponent_own_goals']:,}",
        f"{result['touches_per_duel']:.1f} : {result['opponent_touches_per_duel']:.1f}",
    ]


def _episodes(result: Results) -> list[str]:
    return [
        result["player"],
        f"{result['episodes']:,}",
        _with_interval(result["success_rate"], result["success_interval"], ".3f"),
        _with_interval(result["mean_return"], result["return_interval"], ",.2f"),
        f"{result['mean_length']:,.0f}",
    ]


def _cross_table(report: Results) -> Table:
    ratings = report["ratings"]
    names = sorted(ratings, key=lambda name: -ratings[name]["mu"])
    scores = {}
    for result in report["results"]:
        scores[result["player"], result["opponent"]] = f"{result['score']:.2f}"
        scores[result["opponent"], result["player"]] = f"{1 - result['score']:.2f}"
    rows = (
        [
            str(rank),
            name,
            *(scores.get((name, other), "") for other in names),
            *map("{:.1f}".format, ratings[name].values()),
        ]
        for rank, name in enumerate(names, 1)
    )
    return _table(("", "player", *map(str, range(1, len(names) + 1)), "mu", "sigma"), rows)


def _with_interval(value: float | None, interval: Any, form: str) -> str:
    if value is None:
        return "not judged"
    return f"{value:{form}}" + (f" ({interval[0]:{form}} to {interval[1]:{form}})" if interval else "")
