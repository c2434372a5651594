"""Each agent's card.yml, and the pages in Markdown that are written from the cards. It loads no torch."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.validation import describe
from rlgym_sb3.common.yaml_file import read_yaml

CARD_FILE = "card.yml"
_PHYSICS = {"rust": " in the Rust physics", "rlgym": " in RLGym's physics"}
_UNDER_TORCHRUN = "For several ranks, `torchrun --nproc-per-node RANKS -m rlgym_sb3.train` stood for `rlgym-sb3 train`."


class TrainingRecord(BaseModel):
    algo: str
    env: str
    commands: list[str]
    seed: int
    steps: int
    first_step: int = 0
    """The step count of the agent that it began from."""
    seconds: int | None
    """Since `first_step`. None if its log does not tell."""
    machines: list[str]


class CardResult(BaseModel):
    measure: str
    """An opponent's name, "success" or "return"."""
    value: float
    interval: tuple[float, float] | None
    own_goals: float | None = None
    """For each duel."""


class CardEvaluation(BaseModel):
    """What `benchmark` played."""

    teams: str | None
    """None for episodes without an opponent."""
    start: str | None = "shifted"
    """That of the duels. Version 1 had no other."""
    count: int
    physics: str | None
    seed: int
    results: list[CardResult]


class Card(BaseModel):
    format_version: Literal[1, 2] = 2
    training: TrainingRecord
    evaluation: CardEvaluation


def names_in(zoo: Path) -> list[str]:
    """By algorithm and env, with an agent's snapshots after it in the order of their steps."""
    names = (file.parent.relative_to(zoo).as_posix() for file in zoo.glob(f"[!.]*/[!.]*/{CARD_FILE}"))
    return sorted(names, key=lambda name: re.sub(r"[0-9]+", lambda number: number[0].zfill(20), name))


def read_card(agent: Path) -> Card:
    try:
        return Card.model_validate(read_yaml(agent / CARD_FILE))
    except ValidationError as error:
        causes = describe(error, Card)
        raise UsageError(f"{agent / CARD_FILE} is not a card of format_version 1 or 2: {causes}") from None


def agents_page(name: str, card: Card, design: str) -> str:
    """:param design: The table that every agent's page has."""
    training, evaluation = card.training, card.evaluation
    facts = {"seed": str(training.seed), "training time": _time(training), "hardware": "; ".join(training.machines)}
    heads = ("opponent", "score (95%)", "own goals") if evaluation.teams else ("measure", "mean (95%)")
    results = ([row.measure, _figure(row), f"{row.own_goals or 0:.1%}"][: len(heads)] for row in evaluation.results)
    blocks = [
        f"# {_text(name)}",
        design.rstrip(),
        "## Training",
        "\n".join(f"    {command}" for command in training.commands),
        *[_UNDER_TORCHRUN] * any(" ranks," in machine for machine in training.machines),
        _table(("", ""), ([key, _text(value)] for key, value in facts.items())),
        "## Results",
        f"`rlgym-sb3 benchmark` played {_method(evaluation)}, with seed {evaluation.seed}.",
        _table(heads, results),
    ]
    return "\n\n".join(blocks) + "\n"


def leaderboard(cards: Mapping[str, Card]) -> str:
    """A table for each method, so that only like figures stand together."""
    groups: dict[tuple[str, ...], list[tuple[str, Card]]] = {}
    for name, card in sorted(cards.items(), key=lambda item: (not item[1].evaluation.teams, item[1].training.env)):
        heading = f"## {_text(card.training.env)}\n\n{_method(card.evaluation)}."
        groups.setdefault((heading, *(result.measure for result in card.evaluation.results)), []).append((name, card))
    blocks = [
        "# Leaderboard",
        "`rlgym-sb3 benchmark` writes this page from the agents. The intervals are of 95%. Each agent's page has its\n"
        "command and hardware.",
    ]
    for (heading, *measures), members in groups.items():
        members.sort(key=lambda item: -sum(result.value for result in item[1].evaluation.results))
        rows = (
            [f"[{_text(name)}]({name})", f"{card.training.steps:,}", _time(card.training)]
            + [_figure(result) for result in card.evaluation.results]
            for name, card in members
        )
        blocks += [heading, _table(("agent", "steps", "training time", *measures), rows)]
    return "\n\n".join(blocks) + "\n"


def _method(evaluation: CardEvaluation) -> str:
    starts = "exact and open starts" if evaluation.start == "mixed" else f"{evaluation.start} starts"
    played = f"{evaluation.teams} duels against each bot, from {starts}," if evaluation.teams else "episodes"
    return f"{evaluation.count:,} {played}{_PHYSICS.get(evaluation.physics or '', '')}"


def _time(training: TrainingRecord) -> str:
    if training.seconds is None:
        return "not logged"
    since = f", from step {training.first_step:,}" if training.first_step else ""
    return f"{timedelta(seconds=training.seconds)}{since}"


def _figure(result: CardResult) -> str:
    return f"{result.value:.3f}" + (" ({:.3f} to {:.3f})".format(*result.interval) if result.interval else "")


def _text(words: str) -> str:
    return re.sub(r"[\\|*<>\[\]`]", r"\\\g<0>", words)


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (heads, ["---"] * len(heads), *rows))
