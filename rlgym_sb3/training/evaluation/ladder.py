"""A lasting scale for one run: fixed opponents, and the run's own champions once it has outgrown them."""

import os
import warnings
from collections.abc import Sequence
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
from rlgym_sb3.training.evaluation.duel_game import DuelGame
from rlgym_sb3.training.evaluation.duels import DuelResults
from rlgym_sb3.training.evaluation.json_files import read_json, write_json
from rlgym_sb3.training.evaluation.ratings import performance_rating

_FOLDER = "ladder"
_FILE = "ladder.json"

_CHAMPIONS_PLAYED = 3
# A far weaker opponent tells little, and its flukes would hold the rating down.
_OPPONENTS_THAT_RATE = 3
# Against the latest champion: about 110 points.
_SCORE_FOR_A_CHAMPION = 0.65
_LEAST_DUELS_TO_RATE_AN_OPPONENT = 100

RatedPlayer = tuple[float, Player]


class Champion(BaseModel):
    number: int
    steps: int
    rating: FiniteFloat


class _LadderRecord(BaseModel):
    """ladder.json"""

    rules: GameRules | None = None
    """Those in which the opponents were rated. In version 1 they are Soccar's, at the champions' main team size."""
    opponents: dict[str, FiniteFloat] = {}
    opponent_steps: dict[str, int] = {}
    """Of those that are agents, as they were rated. A name may be that of a run which has gone on training."""
    champions: list[Champion] = []


class Standing(NamedTuple):
    rating: float
    by_opponent: dict[str, DuelResults]
    """Against each fixed opponent."""


class Ladder:
    """Ratings are Elo's, with the first opponent at 0. An opponent's never changes, so a run's ratings are comparable.

    :param run: The folder in whose `ladder/` it is kept from one process to the next.
    """

    def __init__(self, opponents: Sequence[Player], n_duels: int, run: os.PathLike[str] | None) -> None:
        self._opponents = dict(zip(numbered(player.name for player in opponents), opponents, strict=True))
        self._n_duels = n_duels
        self._run = run
        self._stored = _LadderRecord()
        self._loaded: dict[int, Agent] = {}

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
            for _, champion in self._latest_champions():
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
        self._stored, self._loaded = _LadderRecord(), {}
        return place

    def follow(self, rules: GameRules | None) -> None:
        """Keeps the ratings in a game that changes little by little."""
        self._stored.rules = rules
        self._store()

    def rate(self, agent: Agent, game: DuelGame, rng: np.random.Generator) -> Standing:
        """Also makes the agent a champion if it clearly beats the latest."""
        self._stored.rules = self._stored.rules or game.rules
        self._rate_new_opponents(game)
        fixed = [(self._stored.opponents[name], player) for name, player in self._opponents.items()]
        rated = [*fixed, *self._latest_champions()]
        results = [(rating, game.play(agent, opponent, self._n_duels, rng)) for rating, opponent in rated]
        rough = performance_rating(results)
        nearest = sorted(range(len(rated)), key=lambda index: abs(rated[index][0] - rough))[:_OPPONENTS_THAT_RATE]
        if len(rated) == len(fixed) or results[-1][1].score >= _SCORE_FOR_A_CHAMPION:
            # Afresh, since the results that made it a champion are more often lucky ones.
            self._add_champion(agent, self._rate_opponent(agent, [rated[index] for index in nearest], game, rng))
        by_opponent = {name: duels for name, (_, duels) in zip(self._opponents, results, strict=False)}
        return Standing(performance_rating([results[index] for index in nearest]), by_opponent)

    def _rate_opponent(
        self, player: Player, rated: Sequence[RatedPlayer], game: DuelGame, rng: np.random.Generator
    ) -> float:
        n_duels = max(self._n_duels, _LEAST_DUELS_TO_RATE_AN_OPPONENT)
        return performance_rating([(rating, game.play(player, opponent, n_duels, rng)) for rating, opponent in rated])

    def _rate_new_opponents(self, game: DuelGame) -> None:
        ratings, steps = self._stored.opponents, self._stored.opponent_steps
        for name, player in self._opponents.items():
            if isinstance(player, Agent):
                if steps.get(name, player.steps) != player.steps:
                    ratings.pop(name, None)
                steps[name] = player.steps
        for name, player in self._opponents.items():
            if name not in ratings:
                known = [(ratings[other], opponent) for other, opponent in self._opponents.items() if other in ratings]
                rated = (known or self._latest_champions())[-_OPPONENTS_THAT_RATE:]
                # One seed, so that runs with the same opponents have the same scale.
                ratings[name] = self._rate_opponent(player, rated, game, np.random.default_rng(0)) if rated else 0.0
                self._store()

    def _latest_champions(self) -> list[tuple[float, Agent]]:
        latest, loaded = self._stored.champions[-_CHAMPIONS_PLAYED:], {}
        for number in (champion.number for champion in latest):
            try:
                loaded[number] = self._loaded.get(number) or read_agent(self._path(_name_of(number)))
            except UntrustedCodeError:
                raise
            except UsageError as error:
                warnings.warn(f"The ladder goes on without one of its champions: {error}", stacklevel=2)
        self._loaded = loaded
        return [(champion.rating, loaded[champion.number]) for champion in latest if champion.number in loaded]

    def _add_champion(self, agent: Agent, rating: float) -> None:
        number = max((champion.number for champion in self._stored.champions), default=0) + 1
        if self._run is not None:
            while self._path(_name_of(number)).exists():  # One that ladder.json does not list.
                number += 1
            write_agent(agent, self._path(_name_of(number)))
        self._loaded[number] = agent
        self._stored.champions.append(Champion(number=number, steps=agent.steps, rating=rating))
        self._store()

    def _path(self, *names: str) -> Path:
        assert self._run is not None
        return Path(self._run, _FOLDER, *names)

    def _store(self) -> None:
        if self._run is not None:
            write_json(self._path(_FILE), self._stored)


def champions_in(run: Path) -> list[Path]:
    """The agents that the ladder of this folder would play."""
    stored = read_json(run / _FOLDER / _FILE, _LadderRecord) or _LadderRecord()
    return [run / _FOLDER / _name_of(champion.number) for champion in stored.champions[-_CHAMPIONS_PLAYED:]]


def _name_of(number: int) -> str:
    return f"champion_{number}.agent"
