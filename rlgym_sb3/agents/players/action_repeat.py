"""Lets a driver decide at its own pace, whatever the pace of the matches."""

import numpy as np

from rlgym_sb3.agents.players.base import Driver
from rlgym_sb3.game.records import Array, fields_of


class ActionRepeat:
    """Asks the driver when a decision is due, and shows it every touch since its last."""

    def __init__(self, driver: Driver, n_matches: int, n_cars: int) -> None:
        self.cars = np.zeros((n_matches, n_cars), bool)
        self.controls = np.zeros((n_matches, n_cars, 8), np.float32)
        """Zeros for the cars that are not this driver's."""
        self.holds = np.zeros(n_matches, np.int64)
        """The ticks for which each match's controls still stand."""
        self.action_delay = driver.action_delay
        """Whoever plays the controls must hold them back by this."""
        self._driver = driver
        self._due_in = np.zeros(n_matches, np.int64)
        self._unseen_touches: Array | None = None
        """None for as long as the driver has decided at every state."""
        self._plans: Array | None = None

    def begin(self, matches: Array, cars: Array) -> None:
        self.cars[matches] = cars
        self.holds[matches] = self._due_in[matches] = 0
        if self._unseen_touches is not None:
            self._unseen_touches[matches] = 0
        self._driver.begin(matches)

    def follow(self, matches: Array, records: Array, ticks: Array | int) -> None:
        """Catch up with matches that have played `ticks` since they were last followed, with these records' touches."""
        due_in = self._due_in[matches] - ticks
        is_due = due_in <= 0
        if self._unseen_touches is None and is_due.all():
            self._decide(matches, records)
        else:
            self._decide(matches[is_due], self._with_unseen_touches(matches, records, is_due))
        due_in[is_due] = self._driver.tick_skip
        self._due_in[matches] = due_in
        if self._plans is None:
            self.holds[matches] = due_in
        else:
            self._follow_plans(matches, self._plans[matches])

    def _with_unseen_touches(self, matches: Array, records: Array, is_due: Array) -> Array:
        """The records that are due."""
        if self._unseen_touches is None:
            self._unseen_touches = np.zeros(self.cars.shape, np.int32)
        touches, due = self._unseen_touches[matches] + self._touches_in(records), records[is_due]
        self._touches_in(due)[:] = touches[is_due]
        self._unseen_touches[matches] = touches * ~is_due[:, None]
        return due

    def _decide(self, matches: Array, records: Array) -> None:
        if not len(matches):
            return
        cars = self.cars.take(matches, axis=0)
        decided = self._driver.decide(matches, records, cars)
        by_car = np.zeros((*cars.shape, *decided.shape[1:]), np.float32)
        by_car[cars] = decided
        if decided.ndim == 3 and self._plans is None:
            self._plans = np.zeros((*self.cars.shape, *decided.shape[1:]), np.float32)
        (self.controls if self._plans is None else self._plans)[matches] = by_car

    def _follow_plans(self, matches: Array, plans: Array) -> None:
        period = self._driver.tick_skip
        tick = period - self._due_in[matches]
        self.controls[matches] = now = plans[np.arange(len(matches)), :, tick]
        is_change = (plans != now[:, :, None]).any(axis=(1, 3)) & (np.arange(period) > tick[:, None])
        self.holds[matches] = np.where(is_change.any(axis=1), is_change.argmax(axis=1), period) - tick

    def _touches_in(self, records: Array) -> Array:
        return fields_of(records, self.cars.shape[1])["cars"]["ball_touches"]
