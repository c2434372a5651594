"""The opponent "past": a pool of the learner's own snapshots."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import TYPE_CHECKING

import numpy as np

from rlgym_sb3.backends.base import DrivableBackend
from rlgym_sb3.backends.buffers import Array, map_arrays
from rlgym_sb3.common.errors import UsageError

if TYPE_CHECKING:
    from rlgym_sb3.agents.policy.frozen_policy import FrozenPolicy, PolicyRunner

# A score follows about this many of the latest episodes, as the learner keeps changing.
_EPISODES_REMEMBERED = 50
_EPISODES_OF_THE_PRIOR = 4
# No snapshot is shut out, or it could never show that the learner has forgotten how to beat it.
_LEAST_WEIGHT = 0.01


@dataclass(eq=False)
class Snapshot:
    policy: "FrozenPolicy"
    steps: int
    score: float = 0.5
    """The learner's, lately."""
    episodes: int = 0

    @property
    def weight(self) -> float:
        return (1 - self.score) ** 2 + _LEAST_WEIGHT

    def count(self, lead: int) -> None:
        self.episodes += 1
        memory = min(self.episodes + _EPISODES_OF_THE_PRIOR, _EPISODES_REMEMBERED)
        self.score += ((np.sign(lead) + 1) / 2 - self.score) / memory


class SnapshotPool:
    """A snapshot sees the env's own observations and acts through its own parser, just as the learner does."""

    def __init__(self, backend: DrivableBackend, matches: Sequence[int], rng: np.random.Generator) -> None:
        self.pool: list[Snapshot] = []
        self._backend = backend
        self._rng = rng
        first_cars = backend.first_rows()
        self._cars_of = {match: np.arange(first_cars[match], first_cars[match + 1]) for match in matches}
        self._waiting: dict[int, Array] = {}
        self._playing: dict[int, tuple[Snapshot, Array]] = {}
        self._in_play: dict[Snapshot, tuple[PolicyRunner, Array]] = {}
        self._drawn: list[Snapshot] = []

    def add(self, snapshot: Snapshot, pool_size: int) -> None:
        """To make room, those that the learner beats most surely leave. They finish their episodes."""
        while len(self.pool) >= pool_size:
            self.pool.remove(max(self.pool, key=lambda member: member.score))
        self.pool.append(snapshot)
        self._drawn = [drawn for drawn in self._drawn if drawn in self.pool]

    def begin(self, is_new: Array, is_opponent: Array) -> None:
        if is_new.all():
            self._drawn.clear()  # so that a seeded reset repeats
        for match, cars in self._cars_of.items():
            if is_new[match]:
                self._waiting[match] = cars[is_opponent[cars]]

    def take_results(self, leads: Mapping[int, int]) -> None:
        for match in leads.keys() & self._playing.keys():
            self._playing[match][0].count(leads[match])

    def act(self, actions: Array) -> None:
        """Write the action of each of its cars."""
        if self._waiting:
            self._assign_snapshots()
        is_masked = any(snapshot.policy.is_masked for snapshot in self._in_play)
        masks = self._backend.action_masks() if is_masked else None
        for policy, cars in self._in_play.values():
            observations = map_arrays(itemgetter(cars), self._backend.buffers.observations)
            actions[cars] = policy.act(cars, observations, None if masks is None else masks[cars])

    def _assign_snapshots(self) -> None:
        """Only at an episode's first step: SB3 resets the env before a callback can add the first snapshot."""
        if not self.pool:
            raise UsageError('The opponent "past" has no snapshot. Pass callback=OpponentsCallback() to learn().')
        policies = {snapshot: policy for snapshot, (policy, _) in self._in_play.items()}
        for match, cars in self._waiting.items():
            snapshot = self._draw()
            if snapshot not in policies:
                policies[snapshot] = snapshot.policy.in_play(len(self._backend.buffers.rewards), self._rng)
            policies[snapshot].forget(cars)
            self._playing[match] = (snapshot, cars)
        self._waiting.clear()
        cars_of: dict[Snapshot, list[Array]] = {}
        for snapshot, cars in self._playing.values():
            cars_of.setdefault(snapshot, []).append(cars)
        self._in_play = {snapshot: (policies[snapshot], np.concatenate(cars)) for snapshot, cars in cars_of.items()}

    def _draw(self) -> Snapshot:
        """Each snapshot in play costs a pass through its network, so one draw serves an episode for every match."""
        if not self._drawn:
            weights = np.array([snapshot.weight for snapshot in self.pool])
            chosen = self.pool[self._rng.choice(len(weights), p=weights / weights.sum())]
            self._drawn = [chosen] * len(self._cars_of)
        return self._drawn.pop()
