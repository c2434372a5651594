"""Plays several pairs of players at once, so that each network makes one pass for all its cars.

A duel runs from its start to the first goal. A whole game is a duel with a clock, which goes on after each goal.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import NamedTuple, get_args

import numpy as np
from rlgym.rocket_league.common_values import TICKS_PER_SECOND

from rlgym_sb3 import _core
from rlgym_sb3.agents.players.action_repeat import ActionRepeat
from rlgym_sb3.agents.players.base import USUAL_TICK_SKIP, Driver, Player, PlayerError
from rlgym_sb3.agents.players.duel_starts import start_of_duel
from rlgym_sb3.common.defaults import USUAL_START, DuelStart
from rlgym_sb3.common.errors import MatchError, UsageError
from rlgym_sb3.game.records import Array, record_type
from rlgym_sb3.game.team_sizes import TeamSize, name_of
from rlgym_sb3.training.evaluation.arenas import DuelArenas
from rlgym_sb3.training.evaluation.results import DuelResults, Goal

DUEL_TICKS = 60 * TICKS_PER_SECOND
GAME_SECONDS = 300
# Two players that never score must come to an end.
_LONGEST_GAME = 3
"""In lengths of its clock."""


@dataclass(frozen=True)
class DuelFormat:
    start: DuelStart = USUAL_START
    is_whole_game: bool = False
    keeps_details: bool = False
    """The heat maps and the goals."""
    on_end: Callable[[], None] = lambda: None
    """Is called after each duel."""

    def __post_init__(self) -> None:
        if self.start not in (known := get_args(DuelStart)):
            raise UsageError(f"the start is one of {', '.join(known)}, not {self.start!r:.200}")


class Series(NamedTuple):
    """The first player is blue in the duels with even numbers. Exactly those begin, and all are played out."""

    players: tuple[Player, Player]
    numbers: range
    results: DuelResults
    """Each duel is added to them."""


def play_duels(
    series: Sequence[Series], shape: TeamSize, arenas: DuelArenas, form: DuelFormat, rng: np.random.Generator
) -> None:
    """There must be an arena for each duel, unless there is only one series."""
    with ExitStack() as drivers:
        _Duels(series, shape, arenas, form, rng, drivers).play()


class _Seat:
    """One player on one side of its series. Its driver numbers their arenas from 0."""

    def __init__(self, name: str, side: int, has_arena: Array, driver: Driver, n_cars: int) -> None:
        self.name, self.side, self.has_arena = name, side, has_arena
        self.arenas, self.match_of = np.flatnonzero(has_arena), np.cumsum(has_arena) - 1
        self.action_repeat = ActionRepeat(driver, len(self.arenas), n_cars)


class _Duels:
    """`which` is the numbers of some arenas, in rising order."""

    def __init__(
        self,
        series: Sequence[Series],
        shape: TeamSize,
        arenas: DuelArenas,
        form: DuelFormat,
        rng: np.random.Generator,
        drivers: ExitStack,
    ) -> None:
        count, n_cars = arenas.count, sum(shape)
        self._series, self._shape, self._arenas, self._format, self._rng = series, shape, arenas, form, rng
        self._unbegun = [iter(each.numbers) for each in series]
        self._series_of = np.repeat(np.arange(len(series)), [min(len(each.numbers), count) for each in series])
        self._duel = np.zeros(count, int)
        self._is_playing = np.zeros(count, bool)
        self._controls = np.zeros((2, count, n_cars, 8), np.float32)
        self._holds = np.zeros((2, count), np.uint32)
        self._delays = np.zeros((count, n_cars), int)
        most_ticks = round(_LONGEST_GAME * GAME_SECONDS * TICKS_PER_SECOND) if form.is_whole_game else DUEL_TICKS
        seconds = GAME_SECONDS if form.is_whole_game else None
        self._referees = _core.Referees(count, seconds, most_ticks, form.keeps_details)
        self._seats = []
        for side in (0, 1):
            for player in dict.fromkeys(each.players[side] for each in series):
                has_arena = np.array([each.players[side] is player for each in series])[self._series_of]
                driver = drivers.enter_context(closing(player.driver(shape, int(has_arena.sum()), rng)))
                self._seats.append(_Seat(player.name, side, has_arena, driver, n_cars))

    def play(self) -> None:
        self._start([arena for arena in range(len(self._duel)) if self._take_next_duel(arena)])
        while len(which := np.flatnonzero(self._is_playing)):
            # No longer than usual, or a ball could bounce out of the goal unseen.
            ticks = np.minimum(np.minimum(*self._holds), USUAL_TICK_SKIP) * self._is_playing
            controls = np.add(*self._controls)
            records, goals = self._arenas.advance(ticks, controls, self._delays)
            restarting, over = self._referees.follow(ticks, controls, records, goals)
            if restarting or over:
                goes_on = ~np.isin(which, restarting + over)
                which, records = which[goes_on], records[goes_on]
                for arena in over:
                    self._count(arena)
                self._start(sorted([*restarting, *filter(self._take_next_duel, over)]), going_on=restarting)
            self._follow(which, records, ticks)

    def _take_next_duel(self, arena: int) -> bool:
        self._duel[arena] = number = next(self._unbegun[self._series_of[arena]], -1)
        self._is_playing[arena] = number >= 0
        return number >= 0

    def _start(self, arenas: list[int], going_on: Collection[int] = ()) -> None:
        """To the players, each kickoff of a whole game opens an episode."""
        if not arenas:
            return
        which, n_cars = np.array(arenas), sum(self._shape)
        records = np.zeros((len(which), record_type(n_cars).itemsize), np.uint8)
        for arena, record in zip(arenas, records, strict=True):
            record[:] = self._arenas.begin(arena, self._start_in(arena), self._rng, arena not in going_on)
            self._referees.start_from(arena, record)
        is_orange = np.arange(n_cars) >= self._shape[0]
        for seat in self._seats:
            if len(its := which[seat.has_arena[which]]):
                cars = is_orange == ((self._duel[its, None] + seat.side) % 2 == 1)
                self._delays[its] = np.where(cars, seat.action_repeat.action_delay, self._delays[its])
                with self._naming(seat):
                    seat.action_repeat.begin(seat.match_of[its], cars)
        self._follow(which, records, np.zeros(len(self._duel), np.uint32))

    def _start_in(self, arena: int) -> DuelStart:
        return start_of_duel(self._format.start, int(self._duel[arena]))

    def _follow(self, which: Array, records: Array, ticks: Array) -> None:
        for seat in self._seats:
            if len(its := which[is_its := seat.has_arena[which]]):
                matches, action_repeat = seat.match_of[its], seat.action_repeat
                with self._naming(seat):
                    action_repeat.follow(matches, records[is_its], ticks[its])
                self._controls[seat.side, its] = action_repeat.controls[matches]
                self._holds[seat.side, its] = action_repeat.holds[matches]

    def _count(self, arena: int) -> None:
        ticks, had_overtime, totals, goals, maps = self._referees.finish(arena)
        number = int(self._duel[arena])
        team = number % 2  # the first player's
        sides, turn = [team, 1 - team], (-1, -1, 1) if team else (1, 1, 1)
        ours, theirs = (sum(scorer == side for scorer, *_ in goals) for side in sides)
        own_goals = [sum(is_own for scorer, is_own, *_ in goals if scorer != side) for side in sides]
        outcome = (int(ours > theirs), int(ours < theirs), int(ours == theirs))
        duel = DuelResults(*outcome, Counter([(ours, theirs)]), int(had_overtime), ticks, own_goals, totals[sides])
        if maps is not None:
            duel.heat_maps = maps[[*sides, 2], :: turn[1], :: turn[0]]
            duel.goals = [
                Goal(
                    number,
                    seconds,
                    scorer ^ team,
                    is_own,
                    _turned(touch, turn) if touch else None,
                    _turned(end, turn),
                    speed,
                )
                for scorer, is_own, seconds, touch, end, speed in goals
            ]
        results, start = self._series[self._series_of[arena]].results, self._arenas.name_of(self._start_in(arena))
        results.add(duel, by_team_size=name_of(self._shape), by_start=start)
        self._format.on_end()

    @contextmanager
    def _naming(self, seat: _Seat) -> Iterator[None]:
        try:
            yield
        except PlayerError as error:
            number = int(self._duel[seat.arenas[error.match]])
            raise MatchError(number, f"{seat.name} {error}") from error.__cause__


def _turned(point: Sequence[float], turn: tuple[int, int, int]) -> tuple[float, float, float]:
    return point[0] * turn[0], point[1] * turn[1], point[2]
