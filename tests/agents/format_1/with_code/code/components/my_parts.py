"""A trainer's own observation builder and shared_info provider."""

from typing import Any

import numpy as np
from rlgym.api import ObsBuilder, SharedInfoProvider

SCALE = 1 / 1000


def offset(car: Any, ball: Any) -> Any:
    return (ball.position - car.physics.position) * SCALE


class StepCounter(SharedInfoProvider):
    def create(self, shared_info: dict) -> dict:
        return {"steps": 0}

    def set_state(self, agents: list, state: Any, shared_info: dict) -> dict:
        return shared_info

    def step(self, agents: list, state: Any, shared_info: dict) -> dict:
        return {"steps": shared_info["steps"] + 1}


class OffsetObs(ObsBuilder):
    def get_obs_space(self, agent: str) -> tuple:
        return "real", 4

    def reset(self, agents: list, initial_state: Any, shared_info: dict) -> None:
        pass

    def build_obs(self, agents: list, state: Any, shared_info: dict) -> dict:
        return {agent: np.append(offset(state.cars[agent], state.ball), shared_info["steps"] % 3) for agent in agents}
