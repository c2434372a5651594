"""Observation hooks, and observations of several parts, as RLGym observation builders."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from rlgym.api import ObsBuilder
from rlgym.rocket_league.api import GameState

from rlgym_sb3.hooks.records import Array
from rlgym_sb3.twins.following import Follower


class HookObs(Follower, ObsBuilder):  # type: ignore[misc]
    _size: int | None = None

    def get_obs_space(self, agent: Hashable) -> tuple[str, int]:
        """As in `DefaultObs`, the size is -1 until there has been a state."""
        return "real", self._size or -1

    def build_obs(self, agents: list[Hashable], state: GameState, shared_info: dict[str, Any]) -> dict[Hashable, Array]:
        assert self._running is not None
        self._advance(state, shared_info)
        [features] = self._running.observe(self._batch(shared_info), self._size)
        self._size = features.shape[1]
        return self._by_agent(list(features.astype(np.float32)), agents)


class JoinedObs(ObsBuilder):  # type: ignore[misc]
    """Its builders' observations, end to end."""

    def __init__(self, *builders: ObsBuilder) -> None:
        self.builders = builders

    def get_obs_space(self, agent: Hashable) -> tuple[str, int]:
        sizes = [builder.get_obs_space(agent)[1] for builder in self.builders]
        return "real", -1 if -1 in sizes else sum(sizes)

    def reset(self, agents: list[Hashable], initial_state: GameState, shared_info: dict[str, Any]) -> None:
        for builder in self.builders:
            builder.reset(agents, initial_state, shared_info)

    def build_obs(self, agents: list[Hashable], state: GameState, shared_info: dict[str, Any]) -> dict[Hashable, Array]:
        parts = [builder.build_obs(agents, state, shared_info) for builder in self.builders]
        return {agent: np.concatenate([part[agent] for part in parts]) for agent in agents}
