"""A lasting scale for one run: fixed opponents, and the run's own champions once it has outgrown them."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, FiniteFloat, ValidationError

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.folder import write_agent
from rlgym_sb3.agents.reading import read_agent
from rlgym_sb3.errors import UsageError
from rlgym_sb3.evaluation.duels import Tally, play_duels
from rlgym_sb3.evaluation.ratings import performance
from rlgym_sb3.numbering import numbered
from rlgym_sb3.players.interface import Player
from rlgym_sb3.tasks.team_sizes import Shape
from rlgym_sb3.validation import describe
from rlgym_sb3.whole_files import write_whole

_CHAMPIONS_PLAYED = 3
# A far weaker opponent tells little, and its flukes would hold the rating down.
_RUNGS_THAT_RATE = 3
# Against the latest champion: about 110 points.
_SCORE_FOR_A_CHAMPION = 0.65
_LEAST_DUELS_TO_RATE_A_RUNG = 100


class Champion(BaseModel):
    number: int
    steps: int
    rating: FiniteFloat


class _Stored(BaseModel):
    """ladder.json"""

    format_version: Literal[1] = 1
    opponents: dict[str, FiniteFloat] = {}
    champions: list[Champion] = []


class Standing(NamedTuple):
    rating: float
    tallies: dict[str, Tally]
    """Against each fixed opponent."""


class Ladder:
    """Ratings are Elo's, with the first opponent at 0. A rung's never changes, so a run's ratings are comparable.

    :param folder: Where it is kept from one process to the next.
    """

    def __init__(self, opponents: Sequence[Player], shape: Shape, n_duels: int, folder: Path | None) -> None:
        self._opponents = dict(zip(numbered(player.name for player in opponents), opponents, strict=True))
        self._shape = shape
        self._n_duels = n_duels
        self._folder = folder
        self._stored = _Stored()
        self._loaded: dict[int, Agent] = {}
        if folder is not None and (file := folder / "ladder.json").exists():
            try:
                self._stored = _Stored.model_validate_json(file.read_bytes())
            except ValidationError as error:
                raise UsageError(f"{file}: {describe(error, _Stored)}. Delete it to begin a new ladder.") from None

    @property
    def champions(self) -> Sequence[Champion]:
        return self._stored.champions

    def rate(self, agent: Agent, rng: np.random.Generator) -> Standing:
        """Also makes the agent a champion if it clearly beats the latest."""
        self._rate_new_opponents()
        fixed = [(self._stored.opponents[name], player) for name, player in self._opponents.items()]
        rungs = [*fixed, *self._latest_champions()]
        results = self._play(agent, rungs, self._n_duels, rng)
        rough = performance(results)
        nearest = sorted(range(len(rungs)), key=lambda index: abs(rungs[index][0] - rough))[:_RUNGS_THAT_RATE]
        if len(rungs) == len(fixed) or results[-1][1].score >= _SCORE_FOR_A_CHAMPION:
            # Afresh, since the results that made it a champion are more often lucky ones.
            self._add_champion(agent, self._rate_rung(agent, [rungs[index] for index in nearest], rng))
        tallies = {name: tally for name, (_, tally) in zip(self._opponents, results, strict=False)}
        return Standing(performance([results[index] for index in nearest]), tallies)

    def _play(
        self, player: Player, rungs: Sequence[tuple[float, Player]], n_duels: int, rng: np.random.Generator
    ) -> list[tuple[float, Tally]]:
        return [(rating, play_duels(player, rung, n_duels, self._shape, rng)) for rating, rung in rungs]

    def _rate_rung(self, player: Player, rungs: Sequence[tuple[float, Player]], rng: np.random.Generator) -> float:
        return performance(self._play(player, rungs, max(self._n_duels, _LEAST_DUELS_TO_RATE_A_RUNG), rng))

    def _rate_new_opponents(self) -> None:
        ratings = self._stored.opponents
        for name, player in self._opponents.items():
            if name not in ratings:
                rated = [(ratings[other], rung) for other, rung in self._opponents.items() if other in ratings]
                rungs = (rated or self._latest_champions())[-_RUNGS_THAT_RATE:]
                # One seed, so that runs with the same opponents have the same scale.
                ratings[name] = self._rate_rung(player, rungs, np.random.default_rng(0)) if rungs else 0.0
                self._store()

    def _latest_champions(self) -> list[tuple[float, Player]]:
        latest, loaded = self._stored.champions[-_CHAMPIONS_PLAYED:], {}
        for champion in latest:
            try:
                loaded[champion.number] = self._loaded.get(champion.number) or read_agent(self._place(champion), False)
            except UsageError as error:
                warnings.warn(f"The ladder goes on without one of its champions: {error}", stacklevel=2)
        self._loaded = loaded
        return [(own.rating, loaded[own.number]) for own in latest if own.number in loaded]

    def _add_champion(self, agent: Agent, rating: float) -> None:
        champion = Champion(number=len(self._stored.champions) + 1, steps=agent.steps, rating=rating)
        if self._folder is not None:
            write_agent(agent, self._place(champion))
        self._loaded[champion.number] = agent
        self._stored.champions.append(champion)
        self._store()

    def _place(self, champion: Champion) -> Path:
        assert self._folder is not None
        return self._folder / f"champion_{champion.number}.agent"

    def _store(self) -> None:
        if self._folder is not None:
            with write_whole(self._folder / "ladder.json") as draft:
                draft.write_text(self._stored.model_dump_json(indent=2), "utf-8")
