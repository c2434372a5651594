"""The results of a step as arrays, which are copied out of a back end's buffers one group at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from rlgym_sb3.backends.base import Backend
from rlgym_sb3.backends.buffers import Array, Observations, arrays_of, map_arrays
from rlgym_sb3.backends.groups import ALL, Group


class EpisodeEnds(NamedTuple):
    """The rows whose episodes have ended in a step. Each list has an entry for each, which is None if unknown."""

    rows: Array
    episodes: list[Any]
    """What a monitor puts in `info["episode"]`."""
    successes: list[Any]
    opponents: list[Any]
    goal_differences: list[Any]


@dataclass
class Step:
    """It owns its arrays."""

    observations: Observations
    rewards: Array
    dones: Array
    term_names: Sequence[str]
    reward_terms: Array
    metrics: dict[str, Array]
    """NaN where a row has no value."""
    ends: EpisodeEnds
    is_truncated: Array
    """With the two below, for each of `ends.rows`."""
    terminal_observations: Observations
    term_totals: Array

    def infos(self) -> list[dict[str, Any]]:
        """A new dict for each row, as SB3 has them."""
        infos: list[dict[str, Any]] = [{} for _ in range(len(self.rewards))]
        for name, values in self.metrics.items():
            for info, value in zip(infos, values.tolist(), strict=True):
                if value == value:
                    info[name] = value
        ends = zip(self.ends.rows.tolist(), *self.ends[1:], strict=True)
        for index, (row, episode, is_success, opponent, goal_difference) in enumerate(ends):
            info = infos[row]
            if self.term_totals.size:
                info["reward_terms"] = dict(zip(self.term_names, self.term_totals[index].tolist(), strict=False))
            if is_success is not None:
                info["is_success"] = is_success
            if opponent is not None:
                info.update(opponent=opponent, goal_difference=goal_difference)
            info["terminal_observation"] = map_arrays(
                np.array, map_arrays(itemgetter(index), self.terminal_observations)
            )
            info["TimeLimit.truncated"] = bool(self.is_truncated[index])
            if episode is not None:
                info["episode"] = episode
        return infos


class StepReader:
    """Puts each step together, and adds up each row's reward terms over its episode."""

    def __init__(self, backend: Backend) -> None:
        self._backend, buffers = backend, backend.buffers
        self._totals = np.zeros(buffers.reward_terms.shape)
        self._terminal_observations = map_arrays(np.empty_like, buffers.terminal_observations)
        self._leads, self._is_truncated = np.zeros_like(buffers.leads), np.zeros_like(buffers.truncated)
        self._rows = np.arange(len(buffers.rewards))
        self._begin()

    def clear(self) -> None:
        """After a reset."""
        self._totals[:] = 0
        self._begin()

    def read(self, group: Group) -> None:
        """Take the results of a group that has finished its step. It is then free to start the next."""
        buffers, rows = self._backend.buffers, self._backend.members(group).rows
        for kept, latest in zip(arrays_of(self.observations), arrays_of(buffers.observations), strict=True):
            kept[rows] = latest[rows]
        self._rewards[rows], self._reward_terms[rows] = buffers.rewards[rows], buffers.reward_terms[rows]
        self._dones[rows] = dones = buffers.terminated[rows] | buffers.truncated[rows]
        for name, values in self._backend.metrics(group).items():
            if name not in self._metrics:
                self._metrics[name] = np.full(len(self._rows), np.nan)
            self._metrics[name][rows] = values
        if len(ended := self._rows[rows][dones]):
            self._leads[ended], self._is_truncated[ended] = buffers.leads[ended], buffers.truncated[ended]
            pairs = zip(arrays_of(self._terminal_observations), arrays_of(buffers.terminal_observations), strict=True)
            for kept, latest in pairs:
                kept[ended] = latest[ended]

    def take(self, place: Array | None = None) -> Step:
        """Once every group has been read. One that has not counts as having earned nothing.

        :param place: Where the next step's observations are to be put, if not in new memory.
        """
        [ended] = self._dones.nonzero()
        self._totals += self._reward_terms
        totals, self._totals[ended] = self._totals[ended], 0
        opponents = self._backend.opponent_of_row[ended].tolist()
        step = Step(
            self.observations,
            self._rewards,
            self._dones,
            self._backend.term_names,
            self._reward_terms,
            self._metrics,
            EpisodeEnds(
                ended, [None] * len(ended), self._successes(ended, totals), opponents, self._leads[ended].tolist()
            ),
            self._is_truncated[ended],
            map_arrays(itemgetter(ended), self._terminal_observations),
            totals,
        )
        self._begin(place)
        return step

    def read_all(self) -> Step:
        self.read(ALL)
        return self.take()

    def _begin(self, place: Array | None = None) -> None:
        buffers = self._backend.buffers
        self.observations = map_arrays(np.empty_like, buffers.observations) if place is None else place
        """Those of the step that is being put together."""
        self._rewards = np.zeros(buffers.rewards.shape, np.float32)
        self._reward_terms = np.zeros(buffers.reward_terms.shape, np.float32)
        self._dones = np.zeros(len(self._rows), bool)
        self._metrics: dict[str, Array] = {}

    def _successes(self, ended: Array, totals: Array) -> list[Any]:
        """The columns after the paid terms judge success. An RLGym env can have a metric for it."""
        if totals.shape[1] > (paid := len(self._backend.term_names)):
            return list((totals[:, paid:].sum(axis=1) > 0).tolist())
        if (verdicts := self._metrics.get("is_success")) is None:
            return [None] * len(ended)
        return [verdict if verdict == verdict else None for verdict in verdicts[ended].tolist()]
