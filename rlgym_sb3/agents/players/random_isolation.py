"""Keeps a user's code that draws from `random` or `np.random` off the learner's streams, and makes a seed repeat it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from rlgym_sb3.agents.players.base import Driver
from rlgym_sb3.common.random_state import callers_streams_kept, streams_of
from rlgym_sb3.game.records import Array

if TYPE_CHECKING:
    import torch


class RandomIsolation(Driver):
    def __init__(self, make_driver: Callable[[], Driver], rng: np.random.Generator) -> None:
        self._rng = rng
        self._reseed()
        with callers_streams_kept(), self._streams:
            self._driver = make_driver()
        self.tick_skip, self.action_delay = self._driver.tick_skip, self._driver.action_delay

    def __getstate__(self) -> dict[str, Any]:
        """A copy gets new streams, as they cannot be pickled."""
        return {**vars(self), "_streams": None}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        self._reseed()

    def begin(self, matches: Array) -> None:
        self._reseed()  # A seeded reset rewinds `rng`, and these must follow.
        with callers_streams_kept(), self._streams:
            self._driver.begin(matches)

    def decide(self, matches: Array, records: Array, cars: Array) -> Array:
        with callers_streams_kept(), self._streams:
            return self._driver.decide(matches, records, cars)

    def move_to(self, device: "torch.device") -> None:
        self._driver.move_to(device)

    def close(self) -> None:
        self._driver.close()

    def _reseed(self) -> None:
        self._streams = streams_of(int(self._rng.integers(2**63)))
