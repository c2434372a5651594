"""What came of some duels or whole games between two players."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rlgym_sb3.game.play_statistics import TOTALS, figures_of
from rlgym_sb3.game.records import Array
from rlgym_sb3.training.evaluation.intervals import Interval, share_interval

Point = tuple[float, float, float]

_MOST_GOALS_KEPT = 10_000


class Goal(NamedTuple):
    """The pitch is turned so that the first player attacks positive y."""

    number: int
    """That of its duel or game."""
    seconds: float
    """On the game's clock, since it began."""
    side: int
    """0 if it raised the first player's score, and else 1."""
    is_own_goal: bool
    touch: Point | None
    """Where the ball was last touched."""
    crossing: Point
    speed: float


@dataclass(eq=False)
class DuelResults:
    """From the first player's side. Whatever comes in twos has the first player's and then the second's."""

    wins: int = 0
    losses: int = 0
    draws: int = 0
    scorelines: Counter[tuple[int, int]] = field(default_factory=Counter)
    overtimes: int = 0
    ticks: int = 0
    own_goals: list[int] = field(default_factory=lambda: [0, 0])
    """Goals that a team conceded after it alone had touched the ball last."""
    totals: Array = field(default_factory=lambda: np.zeros((2, len(TOTALS))))
    heat_maps: Array | None = None
    """Those of the two players and of the ball, turned as a `Goal` is. They and `goals` are kept only on request."""
    goals: list[Goal] = field(default_factory=list)
    parts: dict[str, dict[str, "DuelResults"]] = field(default_factory=dict)
    """The same duels, split "by_team_size" and "by_start"."""

    def add(self, more: "DuelResults", **labels: str) -> None:
        """:param labels: The part that `more` belongs to, for each way of splitting."""
        self._add_counts(more)
        if more.heat_maps is not None:
            self.heat_maps = more.heat_maps + (0 if self.heat_maps is None else self.heat_maps)
        if len(self.goals) < _MOST_GOALS_KEPT:  # A game has all its goals or none.
            self.goals += more.goals
        for split, label in labels.items():
            self.parts.setdefault(split, {}).setdefault(label, DuelResults())._add_counts(more)

    def _add_counts(self, more: "DuelResults") -> None:
        for name in ("wins", "losses", "draws", "scorelines", "overtimes", "ticks", "totals"):
            setattr(self, name, getattr(self, name) + getattr(more, name))
        self.own_goals = [ours + theirs for ours, theirs in zip(self.own_goals, more.own_goals, strict=True)]

    @property
    def duels(self) -> int:
        return self.wins + self.losses + self.draws

    @property
    def score(self) -> float:
        return (self.wins + self.draws / 2) / self.duels

    @property
    def interval(self) -> Interval:
        return share_interval(self.wins, self.draws, self.losses)

    @property
    def touches(self) -> list[int]:
        """Contact that goes on counts once."""
        return [round(touches) for touches in self.totals[:, TOTALS.index("touches")]]

    def goals_of(self, side: int) -> list[int]:
        """In each duel or game."""
        return [scoreline[side] for scoreline in self.scorelines.elements()]

    def statistics(self, side: int) -> dict[str, float | None]:
        return figures_of(self.totals[side])


def duel_figures(by_opponent: Mapping[str, DuelResults]) -> dict[str, float]:
    """One player's score against each opponent, and its touches in a duel."""
    touches = float(np.mean([results.touches[0] / results.duels for results in by_opponent.values()]))
    return {f"vs_{name}": results.score for name, results in by_opponent.items()} | {"touches": touches}
