"""The bots in `rust_core/src/bots/`."""

import json

import numpy as np

from rlgym_sb3 import _core
from rlgym_sb3.agents.players.base import USUAL_TICK_SKIP, Driver
from rlgym_sb3.agents.players.bot import Bot
from rlgym_sb3.game.records import Array
from rlgym_sb3.game.team_sizes import TeamSize

BUILT_IN_BOTS = ("idle", "random", "chaser", "striker", "sweeper")


class BuiltInBot(Bot):
    def __init__(self, name: str, seed: int | None = None) -> None:
        super().__init__(name, USUAL_TICK_SKIP, seed)
        self._for_core = json.dumps(name)

    def driver(self, shape: TeamSize, n_matches: int, rng: np.random.Generator) -> Driver:
        return _BuiltInDriver(self._for_core, rng)


class _BuiltInDriver(Driver):
    def __init__(self, bot: str, rng: np.random.Generator) -> None:
        self._bot = bot
        self._rng = rng

    def begin(self, matches: Array) -> None:
        """They remember nothing."""

    def decide(self, matches: Array, records: Array, cars: Array) -> Array:
        return _core.bot_controls(self._bot, records, cars, int(self._rng.integers(2**63)))
