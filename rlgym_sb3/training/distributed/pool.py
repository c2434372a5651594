"""Gives the other ranks rank 0's snapshots for the opponent "past". Each snapshot travels once."""

import dataclasses
from itertools import count
from typing import NamedTuple

import torch
from stable_baselines3.common.base_class import BaseAlgorithm

from rlgym_sb3.agents.policy.frozen_policy import FrozenPolicy
from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.envs.opponents.snapshot_pool import Snapshot, SnapshotPool


class PoolMember(NamedTuple):
    number: int
    steps: int
    score: float
    episodes: int
    content: tuple[dict[str, torch.Tensor], dict[str, Array]] | None
    """Its weights and its normalisation, unless they have been sent before."""


class PoolSender:
    def __init__(self) -> None:
        self._sent: dict[Snapshot, int] = {}
        self._numbers = count()

    def members(self, past: SnapshotPool | None) -> list[PoolMember]:
        before, pool = self._sent, past.pool if past else []
        self._sent = {snapshot: before[snapshot] if snapshot in before else next(self._numbers) for snapshot in pool}
        return [
            PoolMember(
                number,
                snapshot.steps,
                snapshot.score,
                snapshot.episodes,
                None if snapshot in before else _content(snapshot.policy),
            )
            for snapshot, number in self._sent.items()
        ]


class PoolReceiver:
    def __init__(self, past: SnapshotPool, model: BaseAlgorithm) -> None:
        self._past, self._model = past, model
        self._held: dict[int, Snapshot] = {}

    def take(self, members: list[PoolMember]) -> None:
        self._held = {member.number: self._held[member.number] for member in members if member.content is None}
        self._past.pool[:] = self._held.values()
        for member in members:
            if member.content is not None:
                weights, statistics = member.content
                policy = dataclasses.replace(FrozenPolicy.of(self._model), statistics=statistics)
                policy.network.load_state_dict(weights)
                self._held[member.number] = Snapshot(policy, member.steps)
                self._past.add(self._held[member.number], len(members))
            self._held[member.number].score, self._held[member.number].episodes = member.score, member.episodes


def _content(policy: FrozenPolicy) -> tuple[dict[str, torch.Tensor], dict[str, Array]]:
    return policy.network.state_dict(), dict(policy.statistics)
