"""Groups of matches that take turns, so that one is in the physics while a policy decides for another."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rlgym_sb3.backends.buffers import Array

Rows = slice | Array
"""An index into the first axis of an array."""

MAX_GROUPS = 64


class Group(NamedTuple):
    """One of `total` groups. It has a share of each run of matches, such as a worker's, so that all have work."""

    number: int
    total: int

    def share_of(self, matches: range) -> range:
        # The offset spreads the odd matches of different runs over different groups.
        offset = matches.start % self.total
        start, stop = ((len(matches) * edge + offset) // self.total for edge in (self.number, self.number + 1))
        return matches[start:stop]


ALL = Group(0, 1)


class Members(NamedTuple):
    """A group's matches and its rows, both in rising order."""

    matches: Array
    rows: Rows
    """A slice wherever that can be, as it copies nothing."""

    @classmethod
    def of(cls, group: Group, runs: Sequence[range], first_rows: Array) -> "Members":
        shares = [group.share_of(run) for run in runs]
        matches = np.concatenate([np.arange(share.start, share.stop, dtype=np.intp) for share in shares])
        rows = np.concatenate([np.arange(first_rows[share.start], first_rows[share.stop]) for share in shares])
        is_unbroken = len(rows) and rows[-1] - rows[0] == len(rows) - 1
        return cls(matches, slice(int(rows[0]), int(rows[-1]) + 1) if is_unbroken else rows)
