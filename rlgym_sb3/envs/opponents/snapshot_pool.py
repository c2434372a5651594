"""The opponent "past": a pool of the learner's own snapshots."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter

import numpy as np
import torch

from rlgym_sb3.agents.policy.frozen_policy import FrozenPolicy, PolicyRunner
from rlgym_sb3.backends.base import DrivableBackend
from rlgym_sb3.backends.buffers import Array, map_arrays
from rlgym_sb3.backends.groups import ALL, Group
from rlgym_sb3.common.errors import UsageError

# A score follows about this many of the latest episodes, as the learner keeps changing.
_EPISODES_REMEMBERED = 50
_EPISODES_OF_THE_PRIOR = 4
# No snapshot is shut out, or it could never show that the learner has forgotten how to beat it.
_LEAST_WEIGHT = 0.01


@dataclass(eq=False)
class Snapshot:
    policy: FrozenPolicy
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
        self._device = torch.device("cpu")
        n_matches = len(backend.rows_per_match)
        self._match_of_car = np.repeat(np.arange(n_matches), backend.rows_per_match)
        self._has_match = np.isin(np.arange(n_matches), matches)
        self._has_car = np.zeros(len(self._match_of_car), bool)
        self._is_waiting = np.zeros(n_matches, bool)
        self._key_of_match = np.full(n_matches, -1)
        """That of its snapshot in `_in_play`."""
        self._in_play: dict[int, tuple[Snapshot, PolicyRunner]] = {}
        self._drawn: list[Snapshot] = []

    def move_to(self, device: torch.device) -> None:
        self._device = device
        for _, runner in self._in_play.values():
            runner.move_to(device, self._backend.observation_space)

    def add(self, snapshot: Snapshot, pool_size: int) -> None:
        """To make room, those that the learner beats most surely leave. They finish their episodes."""
        while len(self.pool) >= pool_size:
            self.pool.remove(max(self.pool, key=lambda member: member.score))
        self.pool.append(snapshot)
        self._drawn = [drawn for drawn in self._drawn if drawn in self.pool]

    def begin(self, is_new: Array, is_opponent: Array) -> None:
        if is_new.all():
            self._drawn.clear()  # so that a seeded reset repeats
        self._is_waiting |= is_new & self._has_match
        self._has_car = is_opponent & self._has_match[self._match_of_car]

    def take_results(self, leads: Mapping[int, int]) -> None:
        for match, lead in leads.items():
            if self._has_match[match]:
                self._in_play[self._key_of_match[match]][0].count(lead)

    def act(self, actions: Array, group: Group = ALL) -> None:
        """Write the action of each of its cars in the group."""
        matches, rows = self._backend.members(group)
        all_cars = np.arange(len(self._has_car))[rows][self._has_car[rows]]
        is_new = self._is_waiting[self._match_of_car[all_cars]]
        if is_new.any():
            self._assign_snapshots(matches[self._is_waiting[matches]])
        keys = self._key_of_match[self._match_of_car[all_cars]]
        is_masked = any(snapshot.policy.is_masked for snapshot, _ in self._in_play.values())
        masks = self._backend.action_masks(group) if is_masked else None
        for key, (_, runner) in self._in_play.items():
            if len(cars := all_cars[is_its := keys == key]):
                runner.forget(cars[is_new[is_its]])
                observations = map_arrays(itemgetter(cars), self._backend.buffers.observations)
                actions[cars] = runner.act(cars, observations, None if masks is None else masks[cars])

    def _assign_snapshots(self, matches: Array) -> None:
        """Only at an episode's first step: SB3 resets the env before a callback can add the first snapshot."""
        if not self.pool:
            raise UsageError('The opponent "past" has no snapshot. Pass callback=OpponentsCallback() to learn().')
        keys = {snapshot: key for key, (snapshot, _) in self._in_play.items()}
        for match in matches.tolist():
            if (snapshot := self._draw()) not in keys:
                keys[snapshot] = max(keys.values(), default=0) + 1
                policy = snapshot.policy.to(self._device, self._backend.observation_space)
                self._in_play[keys[snapshot]] = snapshot, policy.in_play(len(self._has_car), self._rng)
            self._key_of_match[match] = keys[snapshot]
        self._is_waiting[matches] = False
        # In the order of their first matches, so that a seeded reset repeats the order of their draws.
        kept, first_matches = np.unique(self._key_of_match, return_index=True)
        self._in_play = {key: self._in_play[key] for key in kept[first_matches.argsort()].tolist() if key >= 0}

    def _draw(self) -> Snapshot:
        """Each snapshot in play costs a pass through its network, so one draw serves an episode for every match."""
        if not self._drawn:
            weights = np.array([snapshot.weight for snapshot in self.pool])
            chosen = self.pool[self._rng.choice(len(weights), p=weights / weights.sum())]
            self._drawn = [chosen] * int(self._has_match.sum())
        return self._drawn.pop()
