"""Plays two players against each other. A duel runs from a kickoff to the first goal, or is drawn after a minute."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from rlgym.rocket_league.common_values import TICKS_PER_SECOND

from rlgym_sb3.agents.players.action_repeat import ActionRepeat
from rlgym_sb3.agents.players.base import USUAL_TICK_SKIP, Player, PlayerError
from rlgym_sb3.agents.players.checks import try_out
from rlgym_sb3.common.errors import MatchError
from rlgym_sb3.game.records import Array, fields_of, record_type
from rlgym_sb3.game.team_sizes import TeamSize
from rlgym_sb3.training.evaluation.arenas import DuelArenas
from rlgym_sb3.training.evaluation.intervals import Interval, share_interval

DUEL_TICKS = 60 * TICKS_PER_SECOND


@dataclass
class DuelResults:
    """From the first player's side. Each list has the first player's count and then the second's."""

    wins: int = 0
    losses: int = 0
    draws: int = 0
    own_goals: list[int] = field(default_factory=lambda: [0, 0])
    """Goals conceded where the loser's team alone touched the ball last."""
    touches: list[int] = field(default_factory=lambda: [0, 0])
    """Contact that goes on counts once."""
    ticks: int = 0
    distance_by_ticks: float = 0.0
    """From the ball to the first player's nearest car, summed over the ticks."""
    by_team_size: dict[str, "DuelResults"] = field(default_factory=dict)
    """The parts that this is the sum of."""

    def add(self, team_size: str, part: "DuelResults") -> None:
        self.by_team_size[team_size] = part
        for name in ("wins", "losses", "draws", "ticks", "distance_by_ticks"):
            setattr(self, name, getattr(self, name) + getattr(part, name))
        for side in (0, 1):
            self.own_goals[side] += part.own_goals[side]
            self.touches[side] += part.touches[side]

    @property
    def duels(self) -> int:
        return self.wins + self.losses + self.draws

    @property
    def score(self) -> float:
        return (self.wins + self.draws / 2) / self.duels

    @property
    def interval(self) -> Interval:
        return share_interval(self.wins, self.draws, self.losses)


def duel_figures(by_opponent: Mapping[str, DuelResults]) -> dict[str, float]:
    """One player's score against each opponent, and its touches in a duel."""
    touches = sum(results.touches[0] for results in by_opponent.values())
    scores = {f"vs_{name}": results.score for name, results in by_opponent.items()}
    return scores | {"touches": touches / sum(results.duels for results in by_opponent.values())}


def play_duels(
    first: Player, second: Player, numbers: range, shape: TeamSize, arenas: DuelArenas, rng: np.random.Generator
) -> DuelResults:
    """The first player is blue in the duels with even numbers. Exactly those begin, and all are played out."""
    for player in (first, second):
        try_out(player, shape)
    return _Duels((first, second), numbers, shape, arenas, rng).play()


class _Duels:
    """`which` is the numbers of some arenas."""

    def __init__(
        self,
        players: tuple[Player, Player],
        numbers: range,
        shape: TeamSize,
        arenas: DuelArenas,
        rng: np.random.Generator,
    ) -> None:
        count, self._n_cars = arenas.count, sum(shape)
        self._players, self._unbegun, self._shape, self._rng = players, numbers, shape, rng
        self._arenas = arenas
        self._action_repeats = [
            ActionRepeat(player.driver(shape, count, rng), count, self._n_cars) for player in players
        ]
        self._results = DuelResults()
        self._duel = np.zeros(count, int)
        self._is_playing = np.zeros(count, bool)
        self._ticks = np.zeros(count, int)
        # Ticks, rather than steps, so that a count does not depend on how often the players decide.
        self._last_touch = np.zeros((count, self._n_cars), int)

    def play(self) -> DuelResults:
        first, second = self._action_repeats
        self._begin(np.arange(len(self._duel)))
        while len(which := np.flatnonzero(self._is_playing)):
            # No longer than usual, or a ball could bounce out of the goal unseen.
            ticks = np.minimum(first.holds, second.holds).clip(max=USUAL_TICK_SKIP)
            ticks = np.minimum(ticks, DUEL_TICKS - self._ticks) * self._is_playing
            controls = first.controls + second.controls
            delays = np.where(first.cars, first.action_delay, second.action_delay)
            records, is_goal = self._arenas.advance(ticks.astype(np.uint32), controls, delays)
            states = fields_of(records, self._n_cars)
            states["cars"]["controls"] = controls[which]  # RLGym's engine does not keep them.
            self._ticks += ticks
            is_over = self._count_step(which, states, is_goal, ticks[which])
            self._follow(which[~is_over], records[~is_over], ticks[which[~is_over]])
            if is_over.any():
                self._is_playing[which[is_over]] = False
                self._begin(which[is_over][: len(self._unbegun)])
        return self._results

    def _begin(self, which: Array) -> None:
        self._duel[which] = self._unbegun.start + np.arange(len(which))
        self._unbegun = self._unbegun[len(which) :]
        self._is_playing[which], self._ticks[which], self._last_touch[which] = True, 0, -DUEL_TICKS
        records = np.zeros((len(which), record_type(self._n_cars).itemsize), np.uint8)
        for number, record in zip(which.tolist(), records, strict=True):
            record[:] = self._arenas.begin(number, self._rng)
        is_orange = np.arange(self._n_cars) >= self._shape[0]
        for side, action_repeat in enumerate(self._action_repeats):
            with self._naming(side):
                action_repeat.begin(which, is_orange == ((self._duel[which, None] + side) % 2 == 1))
        self._follow(which, records, 0)

    def _follow(self, which: Array, records: Array, ticks: Array | int) -> None:
        for side, action_repeat in enumerate(self._action_repeats):
            with self._naming(side):
                action_repeat.follow(which, records, ticks)

    def _count_step(self, which: Array, states: Array, is_goal: Array, ticks: Array) -> Array:
        """Count what has happened, and return which duels are over."""
        is_touching, now, last = states["cars"]["ball_touches"] > 0, self._ticks[which, None], self._last_touch[which]
        if is_touching.any():
            is_new = is_touching & (now - ticks[:, None] - last >= USUAL_TICK_SKIP)
            for side, action_repeat in enumerate(self._action_repeats):
                self._results.touches[side] += int((is_new & action_repeat.cars[which]).sum())
            self._last_touch[which] = np.where(is_touching, now, last)
        distances = np.linalg.norm(states["cars"]["position"] - states["position"][:, None], axis=-1)
        self._results.distance_by_ticks += float(
            distances.min(1, where=self._action_repeats[0].cars[which], initial=np.inf) @ ticks
        )
        ball_y = np.where(is_goal, states["position"][:, 1], 0)
        is_over: Array = is_goal | (now[:, 0] >= DUEL_TICKS)
        for number, y in zip(which[is_over].tolist(), ball_y[is_over].tolist(), strict=True):
            self._count_result(number, y)
        return is_over

    def _count_result(self, number: int, ball_y: float) -> None:
        """:param ball_y: That of the goal, or 0 without one."""
        results = self._results
        results.ticks += int(self._ticks[number])
        if not ball_y:
            results.draws += 1
            return
        first_has_won = (ball_y > 0) == (self._duel[number] % 2 == 0)
        loser = int(first_has_won)
        results.wins, results.losses = results.wins + loser, results.losses + 1 - loser
        last, has_lost = self._last_touch[number], self._action_repeats[loser].cars[number]
        results.own_goals[loser] += bool(last[has_lost].max() > last[~has_lost].max())

    @contextmanager
    def _naming(self, side: int) -> Iterator[None]:
        try:
            yield
        except PlayerError as error:
            raise MatchError(int(self._duel[error.match]), f"{self._players[side].name} {error}") from error.__cause__
