"""Puts the reward terms of one worker's matches in their columns."""

from collections.abc import Iterable, Sequence

import numpy as np

from rlgym_sb3.batch.buffers import Array, Buffers
from rlgym_sb3.batch.workers.match import RLGymMatch
from rlgym_sb3.batch.workers.reward_terms import OTHER


class TermTable:
    """:param names: Those of the columns. A match has zeros under the terms that it lacks."""

    def __init__(self, buffers: Buffers, rows: slice, names: Sequence[str], matches: Iterable[RLGymMatch]) -> None:
        self._table, self._rewards = buffers.reward_terms[rows], buffers.rewards[rows]
        self._has_other = OTHER in names
        cells = []
        for match in matches:
            taps = match.terms.listen(names)
            match.taps = list(taps.values())
            own_rows = range(match.rows.start - rows.start, match.rows.stop - rows.start)
            cells += [row * len(names) + names.index(label) for label in taps for row in own_rows]
        self._cells = np.array(cells, np.intp)

    def write(self, values: Array) -> None:
        """Take what the matches' taps heard, in their order, once the rewards have been written."""
        self._table[:] = 0
        self._table.put(self._cells, values)
        if self._has_other:
            self._table[:, -1] = self._rewards - self._table.sum(axis=1)
