"""Adds up each row's reward terms over its episode."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rlgym_sb3.backends.buffers import Buffers


class EpisodeTotals:
    """:param names: Those of the first columns of `reward_terms`. Any further columns judge success."""

    def __init__(self, buffers: Buffers, names: Sequence[str]) -> None:
        self._buffers = buffers
        self._names = names
        self._totals = np.zeros(buffers.reward_terms.shape)

    def clear(self) -> None:
        self._totals[:] = 0

    def add_step(self, infos: list[dict[str, Any]]) -> None:
        """Count the step that is in the buffers, and put the totals of each finished episode in its row's info."""
        if not self._totals.size:
            return
        self._totals += self._buffers.reward_terms
        [rows], paid = (self._buffers.terminated | self._buffers.truncated).nonzero(), len(self._names)
        if not len(rows):
            return
        for row, totals in zip(rows.tolist(), self._totals[rows].tolist(), strict=True):
            infos[row]["reward_terms"] = dict(zip(self._names, totals, strict=False))
            if totals[paid:]:
                infos[row]["is_success"] = sum(totals[paid:]) > 0
        self._totals[rows] = 0
