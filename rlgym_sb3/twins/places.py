"""Observation builders that end with a place for each other car, and the shuffling of those places."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rlgym.api import ObsBuilder
from rlgym.rocket_league.api import Car, GameState

Array = NDArray[Any]


def other_cars(state: GameState, observer: Car, padding: int | None) -> tuple[list[Car | None], list[Car | None]]:
    """The places of its team-mates and those of its opponents, with None for each that is empty."""

    def places(is_its_team: bool) -> list[Car | None]:
        team = [car for car in state.cars.values() if (car.team_num == observer.team_num) == is_its_team]
        return [*(car for car in team if car is not observer), *[None] * ((padding or 0) - len(team))]

    return places(True), places(False)


class PaddedObs(ObsBuilder):  # type: ignore[misc]
    """A base for such builders.

    :param zero_padding: The size to which each team is filled with zeros, or None.
    :param first_features: How many features come before the places.
    :param width: The features of one place.
    """

    def __init__(self, zero_padding: int | None, first_features: int, width: int) -> None:
        self.zero_padding = zero_padding
        self._first_features, self._width = first_features, width
        self._teams: list[int] = []

    def get_obs_space(self, agent: Hashable) -> tuple[str, int]:
        """As in `DefaultObs`, the size is -1 while there has been no state and there is no padding."""
        cars = sum(max(self._teams.count(team), self.zero_padding or 0) for team in (0, 1))
        return "real", self._first_features + self._width * (cars - 1) if cars else -1

    def reset(self, agents: list[Hashable], initial_state: GameState, shared_info: dict[str, Any]) -> None:
        self._teams = [car.team_num for car in initial_state.cars.values()]


class ShuffledObs(ObsBuilder):  # type: ignore[misc]
    """Gives each agent the team-mates' places in a random order for an episode, and the opponents' in another.

    :param builder: It has a `zero_padding`, and its rows end with the places.
    :param width: The features of one place.
    """

    def __init__(self, builder: ObsBuilder, width: int) -> None:
        self.builder, self.width = builder, width
        self._orders: dict[tuple[Hashable, int, int], Array] = {}

    def get_obs_space(self, agent: Hashable) -> Any:
        return self.builder.get_obs_space(agent)

    def reset(self, agents: list[Hashable], initial_state: GameState, shared_info: dict[str, Any]) -> None:
        self._orders = {}
        self.builder.reset(agents, initial_state, shared_info)

    def build_obs(self, agents: list[Hashable], state: GameState, shared_info: dict[str, Any]) -> dict[Hashable, Array]:
        rows: dict[Hashable, Array] = self.builder.build_obs(agents, state, shared_info)
        for agent, row in rows.items():
            mates, opponents = map(len, other_cars(state, state.cars[agent], self.builder.zero_padding))
            if (key := (agent, mates, opponents)) not in self._orders:  # RLGym has no seed but NumPy's global one.
                self._orders[key] = np.r_[np.random.permutation(mates), mates + np.random.permutation(opponents)]
            places = row[len(row) - (mates + opponents) * self.width :].reshape(-1, self.width)
            places[:] = places[self._orders[key]]
        return rows
