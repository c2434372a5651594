"""The observations that an RLGym env keeps in `shared_info`: `previous_action` and `scoreboard`."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
from rlgym.api import ObsBuilder
from rlgym.rocket_league.api import GameState

from rlgym_sb3.game.records import Array
from rlgym_sb3.game.scoreboard import score_in
from rlgym_sb3.twins.shared_info import controls_of

_LARGEST_LEAD = 5
_USUAL_GAME_SECONDS = 300


class PreviousActionObs(ObsBuilder):  # type: ignore[misc]
    """The 8 controls that the car last chose. The env's action parser must be a `DelayedRepeatAction`."""

    def get_obs_space(self, agent: Hashable) -> tuple[str, int]:
        return "real", 8

    def reset(self, agents: list[Hashable], initial_state: GameState, shared_info: dict[str, Any]) -> None:
        """There is nothing to remember."""

    def build_obs(self, agents: list[Hashable], state: GameState, shared_info: dict[str, Any]) -> dict[Hashable, Array]:
        return {agent: controls_of(agent, shared_info).astype(float) for agent in agents}


class ScoreboardObs(ObsBuilder):  # type: ignore[misc]
    """The lead of the car's team, the time that is left, and whether it is overtime."""

    def get_obs_space(self, agent: Hashable) -> tuple[str, int]:
        return "real", 3

    def reset(self, agents: list[Hashable], initial_state: GameState, shared_info: dict[str, Any]) -> None:
        """There is nothing to remember."""

    def build_obs(self, agents: list[Hashable], state: GameState, shared_info: dict[str, Any]) -> dict[Hashable, Array]:
        if (score := score_in(shared_info)) is None:
            raise ValueError(
                "The scoreboard observation needs a shared info provider that keeps the score, such as "
                "rlgym_sb3.twins.following.ScoreKeeper or rlgym-tools' ScoreboardProvider."
            )
        lead = min(max((score.blue_score - score.orange_score) / _LARGEST_LEAD, -1), 1)
        is_overtime = math.isinf(score.game_timer_seconds)
        time_left = 0 if is_overtime else max(score.game_timer_seconds, 0) / _USUAL_GAME_SECONDS
        return {
            agent: np.array([-lead if state.cars[agent].is_orange else lead, time_left, is_overtime], float)
            for agent in agents
        }
