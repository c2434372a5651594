"""Puts the reward terms of one worker's matches in their columns."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rlgym_sb3.batch.buffers import Array, Buffers
from rlgym_sb3.batch.workers.match import RLGymMatch
from rlgym_sb3.batch.workers.reward_terms import OTHER


class TermTable:
    """:param names: Those of the columns. A match has zeros under the terms that it lacks."""

    def __init__(self, buffers: Buffers, rows: slice, names: Sequence[str], matches: Iterable[RLGymMatch]) -> None:
        self._table, self._rewards = buffers.reward_terms[rows], buffers.rewards[rows]
        self._has_other = OTHER in names
        self._cells = np.array(
            [
                (row - rows.start) * len(names) + names.index(label)
                for match in matches
                for label in match.terms.listen(names)
                for row in range(match.rows.start, match.rows.stop)
            ],
            np.intp,
        )

    def write(self, values: list[Any]) -> None:
        """Take what the matches reported, in their order, once the rewards have been written."""
        self._table[:] = 0
        self._table.reshape(-1)[self._cells] = _as_numbers(values)
        if self._has_other:
            self._table[:, -1] = self._rewards - self._table.sum(axis=1)


def _as_numbers(values: list[Any]) -> Array:
    """A term that is a vector, for a reducer or a wrapper to combine, counts as 0 and so is left to `other`."""
    try:
        return np.fromiter(values, np.float64, len(values))
    except (TypeError, ValueError):
        return np.array([np.sum(value) if np.size(value) == 1 else 0.0 for value in values])
