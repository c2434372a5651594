"""The game that a bot is judged in: its rules, its team sizes and its engine."""

from contextlib import closing
from dataclasses import dataclass, field

import numpy as np

from rlgym_sb3.agents.game_rules import GameRules
from rlgym_sb3.agents.players.base import Player
from rlgym_sb3.agents.players.checks import try_out
from rlgym_sb3.backends.workers.env_spec import EnvSpec
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.game.team_sizes import TeamSize, apportion, name_of
from rlgym_sb3.training.evaluation.arenas import DuelArenas, Kickoffs, Physics, engine_rules
from rlgym_sb3.training.evaluation.duels import DuelResults, play_duels
from rlgym_sb3.training.evaluation.python_engines import EnvEngines


@dataclass(frozen=True)
class DuelGame:
    rules: GameRules = field(default_factory=GameRules)
    physics: Physics = "rust"
    env_spec: EnvSpec | None = None
    """Builds the env, for rules that have an engine of their own."""

    def __post_init__(self) -> None:
        if self.physics == "rlgym" and not self.rules.own_engine and (lacking := engine_rules(self.rules)):
            raise UsageError(f"this game changes {', '.join(lacking)}, which RLGym's engine cannot: use --physics rust")

    @property
    def team_sizes(self) -> str:
        return ", ".join(map(name_of, self.rules.duel_shapes()))

    def try_out(self, *players: Player) -> None:
        """Finds an engine or a player that cannot play, before anything depends on it."""
        for shape in self.rules.duel_shapes():
            if self.rules.own_engine:
                with closing(self._open(shape, 1)) as arenas:
                    arenas.begin(0, np.random.default_rng(0))
            for player in players:
                try_out(player, shape)

    def play(self, first: Player, second: Player, n_duels: int, rng: np.random.Generator) -> DuelResults:
        """The team sizes share the duels by their frequencies, and each gets one while there are enough."""
        shapes, results = self.rules.duel_shapes(), DuelResults()
        least = int(n_duels >= len(shapes))
        for shape, share in apportion(shapes, n_duels - least * len(shapes)).items():
            if count := least + share:
                with closing(self._open(shape, count)) as arenas:
                    numbers = range(results.duels, results.duels + count)
                    results.add(name_of(shape), play_duels(first, second, numbers, shape, arenas, rng))
        return results

    def _open(self, shape: TeamSize, n_duels: int) -> DuelArenas:
        if self.rules.own_engine is None:
            return Kickoffs(shape, n_duels, self.physics, self.rules)
        assert self.env_spec is not None
        return EnvEngines(shape, n_duels, self.env_spec)
