"""Three rewards of a trainer's own, as ordinary RLGym classes. The first two speeds use them."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from rlgym.api import RewardFunction
from rlgym.rocket_league.api import Car, GameState


class PerCarReward(RewardFunction):  # type: ignore[misc]
    def reset(self, agents: list[Hashable], initial_state: GameState, shared_info: dict[str, Any]) -> None:
        self.previous = initial_state

    def get_rewards(self, agents: list[Hashable], state: GameState, *flags_and_info: Any) -> dict[Hashable, float]:
        rewards = {agent: self.reward(state.cars[agent], state) for agent in agents}
        self.previous = state
        return rewards

    def reward(self, car: Car, state: GameState) -> float:
        raise NotImplementedError


class NearBall(PerCarReward):
    def reward(self, car: Car, state: GameState) -> float:
        return float(np.exp(-np.linalg.norm(state.ball.position - car.physics.position) / 1000))


class BehindBall(PerCarReward):
    """1 when the ball is straight between the car and the opponents' goal."""

    def reward(self, car: Car, state: GameState) -> float:
        ball, body = (state.inverted_ball, car.inverted_physics) if car.is_orange else (state.ball, car.physics)
        to_ball, to_goal = ball.position - body.position, np.array([0, 6000, 0]) - ball.position
        return float(to_ball @ to_goal / (np.linalg.norm(to_ball) * np.linalg.norm(to_goal)))


class LiftingTouch(PerCarReward):
    """The upward speed that a touch gives the ball."""

    def reward(self, car: Car, state: GameState) -> float:
        lift = state.ball.linear_velocity[2] - self.previous.ball.linear_velocity[2]
        return max(float(lift), 0.0) / 1000 if car.ball_touches else 0.0
