"""Observation hooks, and observations of several parts, as RLGym observation builders."""

import copy
from collections.abc import Hashable
from typing import Any

import numpy as np
from rlgym.api import ObsBuilder
from rlgym.rocket_league.api import GameState, PhysicsObject

from rlgym_sb3.game.records import Array
from rlgym_sb3.game.reflection import ACROSS, PAD_ACROSS, ROTATION_SIGNS
from rlgym_sb3.twins.compact import CompactObs
from rlgym_sb3.twins.following import Follower
from rlgym_sb3.twins.shared_info import reflected_info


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

    def symmetric(self) -> "HookObs":
        assert self._hook is not None
        return HookObs(self.part, self._hook._replace(is_symmetric=True))


class ReflectedObs(ObsBuilder):  # type: ignore[misc]
    """Shows a car at negative x the reflected pitch. `builder` is the twin of a built-in part, so it has no memory."""

    def __init__(self, builder: ObsBuilder) -> None:
        self.builder = builder

    def get_obs_space(self, agent: Hashable) -> Any:
        return self.builder.get_obs_space(agent)

    def reset(self, agents: list[Hashable], initial_state: GameState, shared_info: dict[str, Any]) -> None:
        self.builder.reset(agents, initial_state, shared_info)

    def build_obs(self, agents: list[Hashable], state: GameState, shared_info: dict[str, Any]) -> dict[Hashable, Array]:
        cars = state.cars
        across = [agent for agent in agents if cars[agent].physics.position[0] * (1 - 2 * cars[agent].team_num) < 0]
        seen = self.builder.build_obs([agent for agent in agents if agent not in across], state, shared_info)
        if across:
            seen |= self.builder.build_obs(across, _reflected_state(state), reflected_info(shared_info))
        return {agent: seen[agent] for agent in agents}


class JoinedObs(ObsBuilder):  # type: ignore[misc]
    """Its builders' observations, end to end. Beside the twin of a symmetric part, they are all reflected."""

    reflects_all_parts = False

    def __init__(self, *builders: ObsBuilder) -> None:
        self.reflects_all_parts = any(
            isinstance(builder, CompactObs) and builder.reflects_other_parts for builder in builders
        )
        self.builders = tuple(map(_symmetric, builders)) if self.reflects_all_parts else builders

    def get_obs_space(self, agent: Hashable) -> tuple[str, int]:
        sizes = [builder.get_obs_space(agent)[1] for builder in self.builders]
        return "real", -1 if -1 in sizes else sum(sizes)

    def reset(self, agents: list[Hashable], initial_state: GameState, shared_info: dict[str, Any]) -> None:
        for builder in self.builders:
            builder.reset(agents, initial_state, shared_info)

    def build_obs(self, agents: list[Hashable], state: GameState, shared_info: dict[str, Any]) -> dict[Hashable, Array]:
        parts = [builder.build_obs(agents, state, shared_info) for builder in self.builders]
        return {agent: np.concatenate([part[agent] for part in parts]) for agent in agents}


def _symmetric(builder: ObsBuilder) -> ObsBuilder:
    if isinstance(builder, CompactObs) and builder.symmetric:
        return builder
    return builder.symmetric() if isinstance(builder, HookObs) else ReflectedObs(builder)


def _reflected_state(state: GameState) -> GameState:
    """As far as the built-in parts read it. RLGym keeps the inverted fields once they have been read."""
    reflection = copy.copy(state)
    reflection.ball, reflection.boost_pad_timers = _reflected_body(state.ball), state.boost_pad_timers[PAD_ACROSS]
    reflection._inverted_ball = reflection._inverted_boost_pad_timers = None
    reflection.cars = {agent: copy.copy(car) for agent, car in state.cars.items()}
    for car in reflection.cars.values():
        car.physics, car._inverted_physics = _reflected_body(car.physics), None
    return reflection


def _reflected_body(body: PhysicsObject) -> PhysicsObject:
    reflection = PhysicsObject()
    reflection.position, reflection.linear_velocity = body.position * ACROSS, body.linear_velocity * ACROSS
    reflection.angular_velocity = body.angular_velocity * -ACROSS
    reflection.rotation_mtx = body.rotation_mtx * ROTATION_SIGNS
    return reflection
