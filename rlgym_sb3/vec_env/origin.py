"""What an env was made of, for the agents that are trained on it."""

import weakref
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from rlgym_sb3.batch.interface import DrivableBatch, T
from rlgym_sb3.batch.native.batch import NativeBatch
from rlgym_sb3.batch.workers.batch import WorkerBatch
from rlgym_sb3.batch.workers.match import RLGymMatch
from rlgym_sb3.batch.workers.random_streams import callers_streams_kept
from rlgym_sb3.errors import WorkerError
from rlgym_sb3.tasks.team_sizes import main_shape
from rlgym_sb3.users_modules import remember_sources


class Origin:
    """It outlives the matches, so that a model can be saved as an agent after its env has closed or died."""

    def __init__(self, batch: DrivableBatch) -> None:
        remember_sources()
        self._batch = weakref.ref(batch)
        self.task = batch.task if isinstance(batch, NativeBatch) else None
        """With its latest weights."""
        self.recipe = batch.first_recipe if isinstance(batch, WorkerBatch) else None
        """That of the first match, unless the env is a task."""
        counts = Counter(filter(None, batch.shapes))
        self.shape = main_shape(counts) if counts else None
        """The commonest teams, of those with two sides if there are any. None if the game is not Rocket League."""

    def note_weights(self) -> None:
        if isinstance(batch := self._batch(), NativeBatch):
            self.task = batch.task

    @property
    def cars(self) -> DrivableBatch:
        """The matches of an env that is open, with a row for every car."""
        batch = self._batch()
        assert batch is not None
        return batch

    def inspect_match(self, function: Callable[[RLGymMatch], T]) -> T:
        """Apply `function` to the first match as it is now or, if that is gone, to a new one like it."""
        assert self.recipe is not None
        batch = self._batch()
        if isinstance(batch, WorkerBatch) and vars(batch):
            with suppress(WorkerError):
                return batch.inspect_first(function)
        with callers_streams_kept():
            match = RLGymMatch(0, self.recipe)
            try:
                return function(match)
            finally:
                match.env.close()
