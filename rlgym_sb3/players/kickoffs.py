"""The start of a duel."""

import json

import numpy as np

from rlgym_sb3 import _core
from rlgym_sb3.hooks.records import Array, as_records, fields_of
from rlgym_sb3.tasks.team_sizes import Shape

# From exact kickoffs, two players that do not sample have only five games.
_LARGEST_SHIFT = 200
_KICKOFF = json.dumps({"type": "kickoff"})


def varied_kickoff(shape: Shape, rng: np.random.Generator) -> Array:
    """A batch of one record: a kickoff with the ball and each car shifted along the floor."""
    records = as_records(_core.draw_start(_KICKOFF, *shape, 1.0, int(rng.integers(2**63)))).copy()
    fields = fields_of(records, sum(shape))
    for positions in (fields["position"], fields["cars"]["position"][0]):
        positions[:, :2] += rng.uniform(-_LARGEST_SHIFT, _LARGEST_SHIFT, (len(positions), 2))
    return records
