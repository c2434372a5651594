"""Lets a driver decide at its own pace, whatever the pace of the matches."""

import numpy as np

from rlgym_sb3.hooks.records import Array, fields_of
from rlgym_sb3.players.interface import Driver


class Pacer:
    """Asks the driver when a match's controls have run out, and shows it every touch since it last decided."""

    def __init__(self, driver: Driver, n_matches: int, n_cars: int) -> None:
        self.cars = np.zeros((n_matches, n_cars), bool)
        self.controls = np.zeros((n_matches, n_cars, 8), np.float32)
        """Zeros for the cars that are not this driver's."""
        self.holds = np.zeros(n_matches, np.int64)
        """The ticks for which each match's controls still stand."""
        self._driver = driver
        self._unseen_touches = np.zeros((n_matches, n_cars), np.int32)

    def begin(self, matches: Array, cars: Array) -> None:
        self.cars[matches] = cars
        self.holds[matches] = self._unseen_touches[matches] = 0
        self._driver.begin(matches)

    def follow(self, matches: Array, records: Array, ticks: Array | int) -> None:
        """Catch up with matches that have played `ticks` since they were last followed, with these records' touches."""
        n_cars = self.cars.shape[1]
        self.holds[matches] -= ticks
        self._unseen_touches[matches] += fields_of(records, n_cars)["cars"]["ball_touches"]
        is_due = self.holds[matches] <= 0
        if not is_due.any():
            return
        due, records = matches[is_due], records[is_due]
        fields_of(records, n_cars)["cars"]["ball_touches"] = self._unseen_touches[due]
        self._unseen_touches[due] = 0
        cars = self.cars[due]
        controls = np.zeros((*cars.shape, 8), np.float32)
        controls[cars], self.holds[due] = self._driver.decide(due, records, cars)
        self.controls[due] = controls
