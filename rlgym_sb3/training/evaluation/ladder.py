"""A lasting scale for one run: its fixed opponents, the zoo's rated agents, and the run's own champions."""

import math
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, FiniteFloat

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.game_rules import GameRules
from rlgym_sb3.agents.players.base import Player
from rlgym_sb3.agents.storage.reading import read_agent
from rlgym_sb3.agents.storage.writing import write_agent
from rlgym_sb3.common.atomic_files import SetAside
from rlgym_sb3.common.errors import UntrustedCodeError, UsageError
from rlgym_sb3.common.unique_names import numbered
from rlgym_sb3.training.evaluation import scale
from rlgym_sb3.training.evaluation.duel_game import DuelGame, Pairing
from rlgym_sb3.training.evaluation.json_files import read_json, write_json
from rlgym_sb3.training.evaluation.ratings import REACH, Rating, nearest, search_rating
from rlgym_sb3.training.evaluation.results import DuelResults

_FOLDER = "ladder"
_FILE = "ladder.json"

_CHAMPIONS_PLAYED = 3
# These two are in rating points. The first is a score of 0.65.
_LEAD_OF_A_CHAMPION = 110
# An opponent this near tells as much as any other would.
_NEAR_ENOUGH = 200
# Of the duels, for a fixed opponent that is too far off to rate the bot.
_SHARE_WHEN_FAR = 1 / 4
# A rating that is kept shifts all that are measured against it.
_ROUNDS_FOR_A_LASTING_RATING = 2

Reference = tuple[str, str] | int
"""A fixed opponent as ("opponent", name), one of the scale's as ("rung", name), or the number of a champion."""


class Champion(BaseModel):
    number: int
    steps: int
    rating: FiniteFloat


class _LadderRecord(BaseModel):
    """ladder.json"""

    format_version: int = 3
    rules: GameRules | None = None
    """Those in which the opponents were rated. In version 1 they are Soccar's, at the champions' main team size."""
    start: str | None = None
    """That of those duels. Versions 1 and 2 have none, so their players are rated again."""
    is_on_fixed_scale: bool = False
    opponents: dict[str, FiniteFloat] = {}
    opponent_steps: dict[str, int] = {}
    """Of those that are agents, as they were rated. A name may be that of a run which has gone on training."""
    champions: list[Champion] = []
    latest_rating: FiniteFloat | None = None


class Standing(NamedTuple):
    rating: Rating
    by_opponent: dict[str, DuelResults]
    """Against each fixed opponent."""


class Ladder:
    """Ratings are Elo's: on the fixed scale in the game that has one, and else with the first opponent at 0.

    :param run: The folder in whose `ladder/` it is kept from one process to the next.
    """

    def __init__(self, opponents: Sequence[Player], n_duels: int, run: os.PathLike[str] | None) -> None:
        self._opponents = dict(zip(numbered(player.name for player in opponents), opponents, strict=True))
        self._n_duels = n_duels
        self._run = run
        self._stored = _LadderRecord()
        self._champions: dict[int, Agent] = {}
        self._rungs: dict[str, Player] = {}

    @property
    def champions(self) -> Sequence[Champion]:
        return self._stored.champions

    @property
    def rules(self) -> GameRules | None:
        """None while nothing has been rated."""
        return self._stored.rules

    def open(self, aside: SetAside) -> None:
        """Goes on with the ladder that is there. Champions whose ratings are lost are set aside."""
        if (stored := read_json(self._path(_FILE), _LadderRecord)) is not None:
            self._stored = stored
            self._load_champions()
            for champion in self._champions.values():
                if stored.rules is None and champion.training_spec.game:
                    stored.rules = GameRules().with_shapes({champion.training_spec.game.shape: 1})
        elif any(self._path().glob("[!.]*")):
            place = self.set_aside(aside)
            warnings.warn(
                f"{_FILE} is missing or damaged, so a new ladder begins. The old one is kept as {place}.", stacklevel=2
            )

    def set_aside(self, aside: SetAside | None) -> Path | None:
        """Begins a new one. Returns the place of the old one, if that was stored."""
        place = aside.move(self._path()) if aside is not None and self._path().exists() else None
        self._stored, self._champions = _LadderRecord(), {}
        return place

    def follow(self, rules: GameRules | None) -> None:
        """Keeps the ratings in a game that changes little by little."""
        self._stored.rules = rules
        self._store()

    def rate(
        self,
        agent: Agent,
        game: DuelGame,
        rng: np.random.Generator,
        beside: Sequence[Pairing] = (),
        is_watched: Callable[[str], bool] = lambda _: False,
    ) -> Standing:
        """Also makes the agent a champion if it is clearly better than the latest.

        :param beside: Other duels of the agent's, which cost less when they are played with these.
        :param is_watched: Whether anything waits for the score against an opponent, which then gets all its duels.
        """
        self._load_champions()
        self._rate_references(game)
        ratings = self._ratings()
        counts = self._first_duels(ratings)
        counts |= {("opponent", name): self._n_duels for name in filter(is_watched, self._opponents)}
        pairings = [Pairing(agent, self._player(each), count) for each, count in counts.items()]
        results = dict(zip(counts, game.play_all([*pairings, *beside], rng), strict=False))
        rating = self._search(agent, game, rng, self._n_duels, results)

        latest = [champion.rating for champion in self._stored.champions if champion.number in self._champions]
        if not latest or rating.mu >= latest[-1] + _LEAD_OF_A_CHAMPION:
            lasting = rating.mu
            # If it will rate others, it plays afresh, since the results that made it a champion are more often lucky.
            if not any(
                not isinstance(each, int) and 0 < ratings[each] - lasting <= 2 * _NEAR_ENOUGH for each in ratings
            ):
                lasting = self._lasting_rating(agent, game, rng, rating.mu)
            self._add_champion(agent, lasting)
        self._stored.latest_rating = rating.mu
        self._store()
        return Standing(rating, {name: results["opponent", name] for name in self._opponents})

    def _first_duels(self, ratings: Mapping[Reference, float]) -> dict[Reference, int]:
        """Against each fixed opponent, and against one more if none of them was near the last model's level."""
        fixed: list[Reference] = [("opponent", name) for name in self._opponents]
        if (guess := self._stored.latest_rating) is None:
            return dict.fromkeys(fixed, self._n_duels)
        gaps, few = {each: abs(ratings[each] - guess) for each in fixed}, math.ceil(self._n_duels * _SHARE_WHEN_FAR)
        counts = {each: self._n_duels if gap <= REACH else few for each, gap in gaps.items()}
        return counts if min(gaps.values()) <= _NEAR_ENOUGH else counts | {_suited(ratings, guess): self._n_duels}

    def _ratings(self) -> dict[Reference, float]:
        """Of those that can be played."""
        stored = self._stored
        ratings: dict[Reference, float] = {
            ("opponent", name): stored.opponents[name] for name in self._opponents if name in stored.opponents
        }
        if stored.is_on_fixed_scale:
            named = {player.name for player in self._opponents.values() if scale.published_rating(player)}
            ratings |= {("rung", name): rating for name, rating in scale.shipped_rungs().items() if name not in named}
        return ratings | {each.number: each.rating for each in stored.champions if each.number in self._champions}

    def _player(self, reference: Reference) -> Player:
        if isinstance(reference, int):
            return self._champions[reference]
        kind, name = reference
        if kind == "rung" and name not in self._rungs:
            self._rungs[name] = scale.load_rung(name)
        return (self._rungs if kind == "rung" else self._opponents)[name]

    def _search(
        self,
        player: Player,
        game: DuelGame,
        rng: np.random.Generator,
        n_duels: int,
        results: dict[Reference, DuelResults],
        guess: float = 0.0,
    ) -> Rating:
        """Plays a reference near its level, unless `results` has one."""
        ratings = self._ratings()

        def choose(level: float) -> list[Reference]:
            played = {each: ratings[each] for each in results if results[each].duels >= n_duels}
            is_settled = any(abs(rating - level) <= _NEAR_ENOUGH for rating in played.values())
            return [] if is_settled else [_suited(ratings, level)]

        def play(references: Sequence[Reference]) -> list[DuelResults]:
            return game.play_all([Pairing(player, self._player(each), n_duels) for each in references], rng)

        return search_rating(results, ratings, choose, play, guess)

    def _lasting_rating(self, player: Player, game: DuelGame, rng: np.random.Generator, guess: float) -> float:
        return self._search(player, game, rng, _ROUNDS_FOR_A_LASTING_RATING * self._n_duels, {}, guess).mu

    def _rate_references(self, game: DuelGame) -> None:
        """Each once, and from one seed, so that runs with the same opponents have the same ratings for them."""
        before, champions = self._stored, self._champions
        self._stored = stored = before.model_copy(deep=True)
        stored.rules = stored.rules or game.rules
        conditions = game.start, scale.applies_to(replace(game, rules=stored.rules))
        if is_new_scale := conditions != (stored.start, stored.is_on_fixed_scale):
            stored.start, stored.is_on_fixed_scale = conditions
            stored.opponents, stored.latest_rating, self._champions = {}, None, {}
        try:
            self._rate_opponents(game)
            if is_new_scale and champions:
                # The others keep their distances from the latest.
                latest = next(each for each in reversed(stored.champions) if each.number in champions)
                rating = self._lasting_rating(champions[latest.number], game, np.random.default_rng(0), latest.rating)
                shift = rating - latest.rating
                for champion in stored.champions:
                    champion.rating += shift
        except BaseException:
            self._stored = before
            raise
        finally:
            self._champions = champions

    def _rate_opponents(self, game: DuelGame) -> None:
        ratings, steps = self._stored.opponents, self._stored.opponent_steps
        for name, player in self._opponents.items():
            if isinstance(player, Agent):
                if steps.get(name, player.steps) != player.steps:
                    ratings.pop(name, None)
                steps[name] = player.steps
            if self._stored.is_on_fixed_scale and (published := scale.published_rating(player)):
                ratings[name] = published.mu
        for name, player in self._opponents.items():
            if name not in ratings:
                known = list(self._ratings().values())
                guess = float(np.median(known or [0]))
                ratings[name] = self._lasting_rating(player, game, np.random.default_rng(0), guess) if known else 0.0

    def _load_champions(self) -> None:
        loaded = {}
        for number in (champion.number for champion in self._stored.champions[-_CHAMPIONS_PLAYED:]):
            try:
                loaded[number] = self._champions.get(number) or read_agent(self._path(_name_of(number)))
            except UntrustedCodeError:
                raise
            except UsageError as error:
                warnings.warn(f"The ladder goes on without one of its champions: {error}", stacklevel=2)
        self._champions = loaded

    def _add_champion(self, agent: Agent, rating: float) -> None:
        number = max((champion.number for champion in self._stored.champions), default=0) + 1
        if self._run is not None:
            while self._path(_name_of(number)).exists():  # One that ladder.json does not list.
                number += 1
            write_agent(agent, self._path(_name_of(number)))
        self._champions[number] = agent
        self._stored.champions.append(Champion(number=number, steps=agent.steps, rating=rating))

    def _path(self, *names: str) -> Path:
        assert self._run is not None
        return Path(self._run, _FOLDER, *names)

    def _store(self) -> None:
        if self._run is not None:
            write_json(self._path(_FILE), self._stored)


def _suited(ratings: Mapping[Reference, float], level: float) -> Reference:
    """The nearest reference. Errors add up from one champion to the next, so any other within reach comes first."""
    near: dict[Reference, float] = {
        each: rating for each, rating in ratings.items() if not isinstance(each, int) and abs(rating - level) <= REACH
    }
    return nearest(near or ratings, level, 1)[0]


def champions_in(run: Path) -> list[Path]:
    """The agents that the ladder of this folder would play."""
    stored = read_json(run / _FOLDER / _FILE, _LadderRecord) or _LadderRecord()
    return [run / _FOLDER / _name_of(champion.number) for champion in stored.champions[-_CHAMPIONS_PLAYED:]]


def _name_of(number: int) -> str:
    return f"champion_{number}.agent"
