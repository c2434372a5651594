"""The start of a duel."""

import json

import numpy as np

from rlgym_sb3 import _core
from rlgym_sb3.game.records import Array, as_records
from rlgym_sb3.game.team_sizes import TeamSize

# From exact kickoffs, two players that do not sample have only five games.
_KICKOFF = json.dumps({"type": "kickoff", "shift": 200})


def varied_kickoff(shape: TeamSize, rng: np.random.Generator) -> Array:
    """A batch of one record: a kickoff with the ball and each car shifted along the floor."""
    return as_records(_core.draw_start(_KICKOFF, *shape, 1.0, int(rng.integers(2**63)))).copy()
