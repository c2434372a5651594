"""Finds a player that cannot play before anything depends on it."""

from contextlib import closing

import numpy as np

from rlgym_sb3.agents.players.base import Player, PlayerError
from rlgym_sb3.agents.players.duel_starts import draw_start
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.game.team_sizes import TeamSize


def try_out(player: Player, shape: TeamSize) -> None:
    """Have it make one decision for every car at a kickoff."""
    rng, match = np.random.default_rng(0), np.zeros(1, int)
    try:
        with closing(player.driver(shape, 1, rng)) as driver:
            driver.begin(match)
            driver.decide(match, draw_start("shifted", shape, rng), np.ones((1, sum(shape)), bool))
    except PlayerError as error:
        raise UsageError(f"{player.name} {error}") from error.__cause__
