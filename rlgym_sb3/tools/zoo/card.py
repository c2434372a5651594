"""card.yml, in the folder of each agent of a zoo."""

import re
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.validation import describe
from rlgym_sb3.common.yaml_file import read_yaml

CARD_FILE = "card.yml"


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
    count: int
    physics: str | None
    seed: int
    results: list[CardResult]


class Card(BaseModel):
    format_version: Literal[1] = 1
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
        raise UsageError(f"{agent / CARD_FILE} is not a card of format_version 1: {describe(error, Card)}") from None
