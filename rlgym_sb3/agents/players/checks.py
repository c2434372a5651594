"""Finds a player that cannot play before anything depends on it."""

import numpy as np

from rlgym_sb3.agents.players.base import Player, PlayerError
from rlgym_sb3.agents.players.kickoffs import varied_kickoff
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.game.team_sizes import TeamSize


def try_out(player: Player, shape: TeamSize) -> None:
    """Have it make one decision for every car at a kickoff."""
    rng, match = np.random.default_rng(0), np.zeros(1, int)
    try:
        driver = player.driver(shape, 1, rng)
        driver.begin(match)
        driver.decide(match, varied_kickoff(shape, rng), np.ones((1, sum(shape)), bool))
    except PlayerError as error:
        raise UsageError(f"{player.name} {error}") from error.__cause__
