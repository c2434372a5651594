"""Lets players control some of a back end's cars."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from rlgym_sb3.agents.components.own_cars import idle_action
from rlgym_sb3.agents.players.action_repeat import ActionRepeat
from rlgym_sb3.agents.players.base import Player, PlayerError
from rlgym_sb3.agents.players.checks import try_out
from rlgym_sb3.backends.base import DrivableBackend
from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.backends.groups import ALL, Group
from rlgym_sb3.backends.workers.shards import worker_count
from rlgym_sb3.common.errors import MatchError
from rlgym_sb3.game.records import fields_of
from rlgym_sb3.game.team_sizes import TeamSize

if TYPE_CHECKING:
    import torch


class OpponentDrivers:
    """Steps the back end, and has each player decide when it is due, be that between two steps or within one.

    :param matches_of: The matches in which each player has cars, in rising order. Their teams must be held.
    """

    def __init__(
        self, backend: DrivableBackend, matches_of: Mapping[Player, Sequence[int]], rng: np.random.Generator
    ) -> None:
        self._backend = backend
        self._parts = []
        for player, matches in matches_of.items():
            for shape in filter(None, dict.fromkeys(backend.shapes[match] for match in matches)):
                try_out(player, shape)
                of_shape = [match for match in matches if backend.shapes[match] == shape]
                self._parts.append(_PlayerMatches(backend, player, shape, np.array(of_shape), rng))
        self._unused_action = idle_action(backend.action_space)
        self.actions = np.zeros_like(backend.buffers.actions)

    def begin(self, is_new: Array, is_driven: Array | Mapping[Player, Array]) -> None:
        """Takes a flag for each match that has opened an episode, and for each car that a player has in it.

        Players that share a match each need flags of their own.
        """
        self.actions[:] = self._unused_action
        for part in self._parts:
            part.begin(is_new, is_driven[part.player] if isinstance(is_driven, Mapping) else is_driven)

    def start_step(self, group: Group = ALL) -> None:
        """Begin the group's step, in which its other cars take `actions`. Those must be filled in for each step."""
        backend, rows = self._backend, self._backend.members(group).rows
        for part in self._parts:
            part.follow_step(group)
        while self._parts and (((holds := backend.buffers.holds[rows]) > 0) & (holds < backend.step_ticks)).any():
            backend.lead_in(self.actions[rows], group)
            if not sum(part.follow_lead_in(group) for part in self._parts):
                break
        backend.start_step(self.actions[rows], group)

    def move_to(self, device: "torch.device") -> None:
        for part in self._parts:
            part.driver.move_to(device)

    def close(self) -> None:
        for part in self._parts:
            part.driver.close()


class _PlayerMatches:
    """One player's matches of one shape. `which` is some indices into them."""

    def __init__(
        self, backend: DrivableBackend, player: Player, shape: TeamSize, matches: Array, rng: np.random.Generator
    ) -> None:
        self._backend = backend
        self.player = player
        self._matches = matches
        self._cars = backend.first_rows()[matches, None] + np.arange(sum(shape))
        with worker_count(backend.n_workers):
            self.driver = player.driver(shape, len(matches), rng)
        self._action_repeat = ActionRepeat(self.driver, *self._cars.shape)
        self._touches_followed = np.zeros(self._cars.shape, np.int32)
        self._which_of: dict[Group, Array] = {}

    def begin(self, is_new: Array, is_driven: Array) -> None:
        if len(which := np.flatnonzero(is_new[self._matches])):
            self._backend.buffers.holds[self._cars[which]] = self._touches_followed[which] = 0
            with self._naming_the_match():
                self._action_repeat.begin(which, is_driven[self._cars[which]])
            cars = self._cars[which][self._action_repeat.cars[which]]
            self._backend.buffers.delays[cars] = self._action_repeat.action_delay

    def follow_step(self, group: Group) -> None:
        if group not in self._which_of:
            self._which_of[group] = np.flatnonzero(np.isin(self._matches, self._backend.members(group).matches))
        if len(which := self._which_of[group]):
            self._follow(which)
            self._touches_followed[which] = 0

    def follow_lead_in(self, group: Group) -> int:
        """Returns how many matches had stopped for a decision."""
        which = self._which_of[group]
        if len(which := which[self._holds_left(which) == 0]):
            self._follow(which)
        return len(which)

    def _holds_left(self, which: Array) -> Array:
        holds: Array = (self._backend.buffers.holds[self._cars[which]] * self._action_repeat.cars[which]).max(axis=1)
        return holds

    def _follow(self, which: Array) -> None:
        buffers, action_repeat, cars = self._backend.buffers, self._action_repeat, self._cars[which]
        records = self._backend.records(self._matches[which].tolist())
        touches = fields_of(records, cars.shape[1])["cars"]["ball_touches"]
        touches[:] = np.maximum(touches - self._touches_followed[which], 0)
        self._touches_followed[which] += touches
        with self._naming_the_match():
            action_repeat.follow(which, records, action_repeat.holds[which] - self._holds_left(which))
        is_driven = action_repeat.cars[which]
        buffers.controls[cars[is_driven]] = action_repeat.controls[which][is_driven]
        buffers.holds[cars[is_driven]] = action_repeat.holds[which].repeat(is_driven.sum(axis=1))

    @contextmanager
    def _naming_the_match(self) -> Iterator[None]:
        try:
            yield
        except PlayerError as error:
            raise MatchError(int(self._matches[error.match]), f"{self.player.name} {error}") from error.__cause__
