"""Shows the learner only its own cars of a back end."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rlgym_sb3.backends.base import Backend, DrivableBackend, Mix, T
from rlgym_sb3.backends.buffers import Array, arrays_of
from rlgym_sb3.backends.groups import ALL, Group, Rows
from rlgym_sb3.common.unique_names import numbered
from rlgym_sb3.envs.opponents.assignment import PAST, Opponent, label_of
from rlgym_sb3.envs.opponents.driving import OpponentDrivers
from rlgym_sb3.envs.opponents.snapshot_pool import SnapshotPool

if TYPE_CHECKING:
    import torch


class OpponentsBackend(Backend):
    """Its rows are some of those of `cars`. The learner is blue, or swaps sides each episode if they are equal."""

    # What follows a step here would be lost in an interruption.
    steps_alone = False

    def __init__(self, cars: DrivableBackend, matches_of: Mapping[Opponent, Sequence[int]], seed: int | None) -> None:
        self._cars = cars
        self._rng = np.random.default_rng(seed)
        n_matches = len(cars.rows_per_match)
        self._labels = np.full(n_matches, None)
        self._teams = np.array([(size, 0) for size in cars.rows_per_match])
        self._opens_as_orange = np.zeros(n_matches, bool)
        for label, matches in zip(numbered(map(label_of, matches_of)), matches_of.values(), strict=True):
            for turn, match in enumerate(matches):
                self._labels[match], self._teams[match] = label, cars.shapes[match]
                self._opens_as_orange[match] = turn % 2
        self._swaps = self._teams[:, 0] == self._teams[:, 1]
        self.is_orange = self._swaps & ~self._opens_as_orange
        """The learner's side in each match's present episode."""
        self._first_cars = cars.first_rows()[:-1]
        self._match_of_car = np.repeat(np.arange(n_matches), cars.rows_per_match)
        self._car_is_orange = np.concatenate([np.repeat([False, True], teams) for teams in self._teams])

        cars.hold_teams([match for match, label in enumerate(self._labels) if label])
        players = {opponent: matches for opponent, matches in matches_of.items() if not isinstance(opponent, str)}
        self._driving = OpponentDrivers(cars, players, self._rng)
        self.past = SnapshotPool(cars, matches_of[PAST], self._rng) if PAST in matches_of else None

        self.rows_per_match = self._teams[:, 0].tolist()
        self.n_workers, self.term_names, self.runs = cars.n_workers, cars.term_names, cars.runs
        self.observation_space, self.action_space = cars.observation_space, cars.action_space
        self.buffers = cars.buffers.with_rows(sum(self.rows_per_match))
        self.opponent_of_row = self._labels.repeat(self.rows_per_match)
        self._car_in_last_step = np.zeros(len(self.opponent_of_row), np.intp)

    def move_to(self, device: "torch.device") -> None:
        """Have the opponents' networks run there."""
        self._driving.move_to(device)
        if self.past is not None:
            self.past.move_to(device)

    def reset(self, seeds: Sequence[int] | None, options: Sequence[dict[str, Any]]) -> None:
        if seeds is not None:
            self._rng.bit_generator.state = np.random.default_rng(seeds).bit_generator.state
            self.is_orange = self._swaps & ~self._opens_as_orange
        self._cars.reset(seeds, options)
        self._begin(np.ones(len(self._labels), bool))
        self._gather(slice(None), "observations")

    def start_step(self, actions: Array, group: Group = ALL) -> None:
        self._driving.actions[self._car_of_row[self.members(group).rows]] = actions
        if self.past is not None:
            self.past.act(self._driving.actions, group)
        self._driving.start_step(group)

    def finish_step(self, group: Group = ALL) -> None:
        self._cars.finish_step(group)
        (matches, rows), of_cars = self.members(group), self._cars.buffers
        self._gather(rows, "rewards", "reward_terms", "terminated", "truncated")
        self._car_in_last_step[rows] = self._car_of_row[rows]
        has_ended, first_cars = np.zeros(len(self._labels), bool), self._first_cars[matches]
        has_ended[matches] = of_cars.terminated[first_cars] | of_cars.truncated[first_cars]
        if len(ended := np.flatnonzero(has_ended)):
            ended_rows = np.flatnonzero(has_ended.repeat(self._teams[:, 0]))
            self._gather(ended_rows, "terminal_observations")
            leads = of_cars.leads[self._first_cars[ended]] * np.where(self.is_orange[ended], -1, 1)
            self.buffers.leads[ended_rows] = leads.repeat(self._teams[ended, 0])
            if self.past is not None:
                self.past.take_results(dict(zip(ended.tolist(), leads.tolist(), strict=True)))
            self._begin(has_ended)
        self._gather(rows, "observations")

    def metrics(self, group: Group) -> dict[str, Array]:
        if not (metrics := self._cars.metrics(group)):
            return {}
        cars = np.arange(len(self._match_of_car))[self._cars.members(group).rows]
        places = cars.searchsorted(self._car_in_last_step[self.members(group).rows])
        return {name: values[places] for name, values in metrics.items()}

    def action_masks(self, group: Group = ALL) -> Array:
        self._cars.action_masks(group)
        self._gather(self.members(group).rows, "action_masks")
        return self.buffers.action_masks

    def weights(self, mix: Mix) -> dict[str, float]:
        return self._cars.weights(mix)

    def set_weights(self, mix: Mix, weights: Mapping[str, float]) -> None:
        self._cars.set_weights(mix, weights)

    def game_counts(self) -> Array:
        return self._cars.game_counts()

    def call(self, function: Callable[[Any], T], matches: Sequence[int]) -> list[T]:
        return self._cars.call(function, matches)

    def close(self) -> None:
        self._driving.close()
        self._cars.close()
        vars(self).clear()

    def _begin(self, is_new: Array) -> None:
        self.is_orange ^= is_new & self._swaps
        is_opponent = self._car_is_orange != self.is_orange[self._match_of_car]
        self._car_of_row = np.flatnonzero(~is_opponent)
        self._driving.begin(is_new, is_opponent)
        if self.past is not None:
            self.past.begin(is_new, is_opponent)

    def _gather(self, rows: Rows, *names: str) -> None:
        cars = self._car_of_row[rows]
        for name in names:
            pairs = zip(
                *(arrays_of(getattr(buffers, name)) for buffers in (self._cars.buffers, self.buffers)), strict=True
            )
            for of_cars, of_rows in pairs:
                if isinstance(rows, slice):
                    np.take(of_cars, cars, axis=0, out=of_rows[rows], mode="clip")  # "raise" would copy twice
                else:
                    of_rows[rows] = of_cars[cars]
