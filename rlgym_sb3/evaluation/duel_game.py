"""The game that a bot is judged in: its rules, its team sizes and its engine."""

from contextlib import closing
from dataclasses import dataclass, field

import numpy as np

from rlgym_sb3.agents.game_rules import GameRules, rules_in
from rlgym_sb3.batch.workers.recipe import Recipe
from rlgym_sb3.errors import UsageError
from rlgym_sb3.evaluation.arenas import Arenas, Kickoffs, OwnEngines, Physics, engine_rules
from rlgym_sb3.evaluation.duels import Tally, play_duels
from rlgym_sb3.players.interface import Player
from rlgym_sb3.players.try_out import try_out
from rlgym_sb3.tasks.team_sizes import Shape, apportion, name_of
from rlgym_sb3.vec_env.origin import Origin


@dataclass(frozen=True)
class DuelGame:
    rules: GameRules = field(default_factory=GameRules)
    physics: Physics = "rust"
    recipe: Recipe | None = None
    """Builds the env, for rules that have an engine of their own."""

    def __post_init__(self) -> None:
        if self.physics == "rlgym" and not self.rules.own_engine and (lacking := engine_rules(self.rules)):
            raise UsageError(f"this game changes {', '.join(lacking)}, which RLGym's engine cannot: use --physics rust")

    @classmethod
    def of(cls, origin: Origin, recipe: Recipe | None = None) -> "DuelGame | None":
        """That of an env as it is now, or None if it has no two teams."""
        has_two_teams = origin.shape is not None and min(origin.shape)
        return cls(rules_in(origin), recipe=recipe or origin.recipe) if has_two_teams else None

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

    def play(self, first: Player, second: Player, n_duels: int, rng: np.random.Generator) -> Tally:
        """The team sizes share the duels by their frequencies, and each gets one while there are enough."""
        shapes, tally = self.rules.duel_shapes(), Tally()
        least = int(n_duels >= len(shapes))
        for shape, share in apportion(shapes, n_duels - least * len(shapes)).items():
            if count := least + share:
                with closing(self._open(shape, count)) as arenas:
                    numbers = range(tally.duels, tally.duels + count)
                    tally.add(name_of(shape), play_duels(first, second, numbers, shape, arenas, rng))
        return tally

    def _open(self, shape: Shape, n_duels: int) -> Arenas:
        if self.rules.own_engine is None:
            return Kickoffs(shape, n_duels, self.physics, self.rules)
        assert self.recipe is not None
        return OwnEngines(shape, n_duels, self.recipe)
