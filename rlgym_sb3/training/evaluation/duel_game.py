"""The game that a bot is judged in: its rules, its team sizes, its engine and how its duels begin and end."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np
import torch

from rlgym_sb3 import _core
from rlgym_sb3.agents.game_rules import GameRules
from rlgym_sb3.agents.players.base import Player
from rlgym_sb3.agents.players.checks import try_out
from rlgym_sb3.backends.workers.env_spec import EnvSpec
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.interrupts import abandonable
from rlgym_sb3.envs.core_sharing import CoreSharing
from rlgym_sb3.game.team_sizes import TeamSize, apportion, name_of
from rlgym_sb3.training.evaluation.arenas import MOST_ARENAS, DuelArenas, Physics, SoccarArenas, engine_rules
from rlgym_sb3.training.evaluation.duels import DuelFormat, Series, play_duels
from rlgym_sb3.training.evaluation.python_engines import MOST_ENVS, EnvEngines
from rlgym_sb3.training.evaluation.results import DuelResults


@dataclass(frozen=True)
class Pairing:
    """Some duels to be played."""

    first: Player
    second: Player
    count: int
    results: DuelResults = field(default_factory=DuelResults)
    """Those that the pair has played so far, to which these are added."""


@dataclass(frozen=True)
class DuelGame:
    rules: GameRules = field(default_factory=GameRules)
    physics: Physics = "rust"
    env_spec: EnvSpec | None = None
    """Builds the env, for rules that have an engine of their own."""
    form: DuelFormat = field(default_factory=DuelFormat)
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    """Where the players' networks run."""

    def __post_init__(self) -> None:
        if self.physics == "rlgym" and not self.rules.own_engine and (lacking := engine_rules(self.rules)):
            raise UsageError(f"this game changes {', '.join(lacking)}, which RLGym's engine cannot: use --physics rust")

    @property
    def team_sizes(self) -> str:
        return ", ".join(map(name_of, self.rules.duel_shapes()))

    @property
    def start(self) -> str:
        """An env with its own engine deals the starts."""
        return "env" if self.rules.own_engine else self.form.start

    def try_out(self, *players: Player) -> None:
        """Finds an engine or a player that cannot play, before anything depends on it."""
        for shape in self.rules.duel_shapes():
            if self.rules.own_engine:
                with closing(self._open(shape, 1)) as arenas:
                    arenas.begin(0, "exact", np.random.default_rng(0))
            for player in players:
                try_out(player, shape)

    def play(self, first: Player, second: Player, n_duels: int, rng: np.random.Generator) -> DuelResults:
        return self.play_all([Pairing(first, second, n_duels)], rng)[0]

    def play_all(self, pairings: Sequence[Pairing], rng: np.random.Generator) -> list[DuelResults]:
        """Together they take far less time than one after another, as each waits for its longest duel."""
        everyone = dict.fromkeys(player for each in pairings for player in (each.first, each.second))
        with abandonable(), closing(CoreSharing(_core.usable_cores())) as core_sharing:
            core_sharing.renew()
            on_device = {player: player.to(self.device) for player in everyone}
            for shape in self.rules.duel_shapes():
                series = []
                for each in pairings:
                    if count := self._shares(each.count).get(shape):
                        numbers = range(each.results.duels, each.results.duels + count)
                        series.append(Series((on_device[each.first], on_device[each.second]), numbers, each.results))
                for player in dict.fromkeys(player for each in series for player in each.players):
                    try_out(player, shape)
                for batch in self._batches(series):
                    with closing(self._open(shape, sum(len(each.numbers) for each in batch))) as arenas:
                        play_duels(batch, shape, arenas, self.form, rng)
        return [each.results for each in pairings]

    def _shares(self, n_duels: int) -> dict[TeamSize, int]:
        """The team sizes share the duels by their frequencies, and each gets one while there are enough."""
        shapes = self.rules.duel_shapes()
        least = int(n_duels >= len(shapes))
        return {shape: least + share for shape, share in apportion(shapes, n_duels - least * len(shapes)).items()}

    def _batches(self, series: Sequence[Series]) -> Iterator[list[Series]]:
        """As many as have an arena for each duel, or else one."""
        batch: list[Series] = []
        for each in series:
            if batch and sum(len(other.numbers) for other in (*batch, each)) > self._most_arenas:
                yield batch
                batch = []
            batch.append(each)
        if batch:
            yield batch

    @property
    def _most_arenas(self) -> int:
        return MOST_ENVS if self.rules.own_engine else MOST_ARENAS[self.physics]

    def _open(self, shape: TeamSize, n_duels: int) -> DuelArenas:
        count = min(n_duels, self._most_arenas)
        if self.rules.own_engine is None:
            return SoccarArenas(shape, count, self.physics, self.rules)
        assert self.env_spec is not None
        return EnvEngines(shape, count, self.env_spec)
