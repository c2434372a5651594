"""Keeps track of which of an env's matches are in a step."""

import time
from collections import deque

from rlgym_sb3.backends.base import Backend, DrivableBackend
from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.backends.groups import Group
from rlgym_sb3.backends.learner_totals import LearnerTotals
from rlgym_sb3.backends.steps import Step, StepReader
from rlgym_sb3.common.errors import MatchError
from rlgym_sb3.envs.core_sharing import CoreSharing
from rlgym_sb3.envs.opponents.backend import OpponentsBackend


class Stepper:
    """A step of the env is one step of each group: `start` and `finish` each of them, and then `take` the whole.

    A group that has finished may start its next step at once, before the whole has been taken.

    :param cars: The matches, with a row for every car.
    :param backend: The same matches, with only the learner's rows.
    """

    def __init__(self, cars: DrivableBackend, backend: Backend) -> None:
        self.backend, self.reader = backend, StepReader(backend)
        self.learner_totals = LearnerTotals(cars, backend)
        self.needs_reset = True
        self.seconds = 0.0
        """The time that the caller has spent on starting steps, and on waiting for them."""
        self._core_sharing = CoreSharing(backend.n_workers)
        self._under_way: deque[Group] = deque()
        self._read: set[Group] = set()
        """Those whose results are in the step that is being put together."""
        self._ahead: list[Group] = []
        """Those that have finished the step after it too."""
        self._is_abandoned = False

    @property
    def is_in_a_step(self) -> bool:
        return bool(self._under_way or self._read) and not self._is_abandoned

    def forget_steps(self) -> None:
        """Before a reset."""
        self.needs_reset = True
        self._under_way.clear()
        self._read, self._ahead, self._is_abandoned = set(), [], False
        self.reader.clear()

    def require_rest(self) -> None:
        """Before the first group of a step starts."""
        if self._is_abandoned:
            self.settle()
        if self.needs_reset:
            raise RuntimeError("Call reset() before the first step, and again after one that failed.")
        if self.is_in_a_step:
            raise RuntimeError("A step is already under way: call step_wait() or reset() first.")

    def start(self, group: Group, actions: Array) -> None:
        """:param actions: Those of the group's rows, which have been checked."""
        backend, began = self.backend, time.perf_counter()
        self._core_sharing.renew()
        try:
            if isinstance(backend, OpponentsBackend):
                self.learner_totals.take_sides(backend.is_orange)
            backend.start_step(actions, group)
            self._under_way.append(group)
        except BaseException:
            if not backend.steps_alone:  # Some opponents may have decided, and some matches begun.
                self.forget_steps()
            raise
        self.seconds += time.perf_counter() - began

    def finish(self, group: Group) -> None:
        """Wait for the group, if it is in a step, and for those that started before it."""
        while group in self._under_way:
            first, began = self._under_way.popleft(), time.perf_counter()
            try:
                self.backend.finish_step(first)
                self.seconds += time.perf_counter() - began
                self._read_or_hold(first)
            except BaseException as error:
                # Workers finish their step despite Ctrl-C, so a notebook can go on. Dead ones repeat their error.
                if isinstance(error, MatchError) or not self.backend.steps_alone:
                    self.forget_steps()
                else:
                    self.abandon()
                raise

    def take(self, place: Array | None = None) -> Step:
        """:param place: Where the next step's observations are to be put."""
        self._core_sharing.lapse_soon()
        step, ahead = self.reader.take(place), self._ahead
        self._read, self._ahead = set(), []
        for group in ahead:
            self._read_or_hold(group)
        return step

    def settle(self) -> None:
        """Return once no match is in a step. The results stay for `take`."""
        if self._under_way:
            self.finish(self._under_way[-1])
        if self._is_abandoned:
            self._is_abandoned = False
            while self._read:
                self.take()

    def abandon(self) -> None:
        """Nobody will take the step that some groups have begun. Their matches go on from its end."""
        self._is_abandoned = bool(self._under_way or self._read)
        self._core_sharing.lapse_soon()

    def close(self) -> None:
        self._core_sharing.close()
        vars(self).clear()  # which would keep the back end

    def _read_or_hold(self, group: Group) -> None:
        if group in self._read:
            self._ahead.append(group)
        else:
            self.reader.read(group)
            self._read.add(group)
