"""Adds up the play of the teams that the learner drives."""

import numpy as np

from rlgym_sb3.backends.base import Backend, DrivableBackend
from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.game.play_statistics import TOTALS

# What one team wins of these, the other loses, so the sum of both says nothing.
_IS_CONTEST = np.isin(TOTALS, ("possession_ticks", "contested_ticks", "kickoffs_won", "kickoffs"))


class LearnerTotals:
    """The learner drives both teams of a match without an opponent. Against one, it may change sides each episode.

    :param cars: The matches, with a row for every car.
    :param learner: The same matches, with only the learner's rows.
    """

    def __init__(self, cars: DrivableBackend, learner: Backend) -> None:
        self._cars = cars
        self._is_opposed = np.less(learner.rows_per_match, cars.rows_per_match)
        self._is_orange = np.zeros(len(self._is_opposed), bool)
        self._seen = np.zeros((len(self._is_opposed), 2, len(TOTALS)))
        self._sum = np.zeros(len(TOTALS))

    def take_sides(self, is_orange: Array) -> None:
        """Note the learner's side in each match. Call it before the first step in which one has changed."""
        [changed] = (is_orange != self._is_orange).nonzero()
        if len(changed):
            self._catch_up(changed)
            self._is_orange = is_orange.copy()

    def totals(self) -> tuple[Array, Array]:
        """One row of `TOTALS`, and those of both teams of each match.

        In the first, possession and kickoffs are those of the matches against opponents alone.
        """
        self._catch_up(np.arange(len(self._seen)))
        return self._sum.copy(), self._seen.copy()

    def _catch_up(self, matches: Array) -> None:
        totals = self._cars.play_totals(matches.tolist())
        new, is_opposed = totals - self._seen[matches], self._is_opposed[matches]
        against_others = new[is_opposed, self._is_orange[matches[is_opposed]].astype(int)].sum(axis=0)
        against_itself = np.where(_IS_CONTEST, 0, new[~is_opposed].sum(axis=(0, 1)))
        self._sum += against_others + against_itself
        self._seen[matches] = totals
