"""Runs the components of a user's env for many matches, on all cores. Workers import this, so it loads no torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from rlgym_sb3 import _core
from rlgym_sb3.agents.code.saved_code import SavedCode
from rlgym_sb3.agents.components.base import ComponentRunner, Spaces
from rlgym_sb3.agents.components.from_env import EnvComponents, EnvRunner, fitted
from rlgym_sb3.agents.players.base import users_code
from rlgym_sb3.backends.buffers import Array, Observations
from rlgym_sb3.backends.workers.shards import Shards
from rlgym_sb3.common.random_state import streams_of
from rlgym_sb3.game.team_sizes import TeamSize


class ShardedRunner(ComponentRunner):
    """Each episode has random streams of its own, so the process that plays it makes no difference.

    :param code: That of `EnvComponents`. It has been opened, and so is trusted.
    """

    def __init__(
        self, spaces: Spaces, code: SavedCode, shape: TeamSize, n_matches: int, rng: np.random.Generator
    ) -> None:
        self._shards = Shards(partial(_Shard, spaces, code, shape), n_matches)
        self._rng = rng

    def begin(self, matches: Array) -> None:
        self._shards.begin(_Shard.begin_seeded, matches, self._rng.integers(2**63, size=len(matches)))

    def observe(self, matches: Array, records: Array, cars: Array) -> Observations:
        replies, rows = self._shards.call(_Shard.observe, matches, records, cars), cars.sum(axis=1)
        if isinstance(first := replies.results[0], dict):
            return {key: replies.joined([parts[key] for parts in replies.results], rows) for key in first}
        return replies.joined(replies.results, rows)

    def masks(self, matches: Array, records: Array, cars: Array) -> Array:
        replies = self._shards.call(_Shard.masks, matches, records, cars)
        return replies.joined(replies.results, cars.sum(axis=1))

    def parse(self, matches: Array, cars: Array, actions: Array) -> Array:
        by_car = np.zeros((*cars.shape, *actions.shape[1:]), actions.dtype)
        by_car[cars] = actions
        replies = self._shards.call(_Shard.parse_by_car, matches, cars, by_car)
        ticks = max(plans.shape[1] for plans in replies.results)
        return replies.joined([fitted(plans, ticks) for plans in replies.results], cars.sum(axis=1))

    def close(self) -> None:
        self._shards.close()


class _Shard(EnvRunner):
    def __init__(self, spaces: Spaces, code: SavedCode, shape: TeamSize) -> None:
        with users_code():
            super().__init__(EnvComponents(spaces, code.open()), shape)
        self._streams: dict[int, _core.Streams] = {}

    def begin_seeded(self, matches: Array, seeds: Array) -> None:
        self._streams.update(zip(matches.tolist(), map(streams_of, seeds.tolist()), strict=True))
        self.begin(matches)

    def parse_by_car(self, matches: Array, cars: Array, actions: Array) -> Array:
        return self.parse(matches, cars, actions[cars])

    @contextmanager
    def _users_code(self, number: int) -> Iterator[None]:
        with users_code(number), self._streams[number]:
            yield
