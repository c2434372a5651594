"""Puts the reward terms of one worker's matches in their columns."""

from collections.abc import Iterable, Sequence

import numpy as np

from rlgym_sb3.backends.buffers import Array, Buffers
from rlgym_sb3.backends.workers.match import RLGymMatch
from rlgym_sb3.backends.workers.reward_terms import OTHER


class TermTable:
    """:param names: Those of the columns. A match has zeros under the terms that it lacks."""

    def __init__(self, buffers: Buffers, rows: slice, names: Sequence[str]) -> None:
        self._table, self._rewards = buffers.reward_terms[rows], buffers.rewards[rows]
        self._has_other = OTHER in names
        self._names, self._first_row = names, rows.start
        self._cells_of_match: dict[int, list[int]] = {}
        self._cells = np.zeros(0, np.intp)

    def listen_to(self, matches: Iterable[RLGymMatch]) -> None:
        """Tap these matches' terms as they are now. The first call names every match, in order."""
        names, have_moved = self._names, False
        for match in matches:
            taps = match.terms.listen(names)
            match.taps = list(taps.values())
            rows = range(match.rows.start - self._first_row, match.rows.stop - self._first_row)
            cells = [row * len(names) + names.index(label) for label in taps for row in rows]
            have_moved |= cells != self._cells_of_match.get(match.number)
            self._cells_of_match[match.number] = cells
        if have_moved:
            self._cells = np.array([cell for cells in self._cells_of_match.values() for cell in cells], np.intp)

    def write(self, values: Array) -> None:
        """Take what the matches' taps heard, in their order, once the rewards have been written."""
        self._table[:] = 0
        self._table.put(self._cells, values)
        if self._has_other:
            self._table[:, -1] = self._rewards - self._table.sum(axis=1)
