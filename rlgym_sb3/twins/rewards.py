"""A task's reward terms as RLGym reward functions. They call the same Rust as a native match."""

import json
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from rlgym.api import RewardFunction
from rlgym.rocket_league.api import GameState
from rlgym.rocket_league.reward_functions import CombinedReward

from rlgym_sb3 import _core
from rlgym_sb3.game.hooks import Hook
from rlgym_sb3.twins.following import Follower

Flags = Mapping[Hashable, bool]


class RewardTwin(Follower, RewardFunction):  # type: ignore[misc]
    """Pays what `part` does."""

    _memory: tuple[bytes | None, Sequence[int]] = (None, ())
    """The record of the last step, and what the term remembered after it."""

    def __init__(self, part: Any, label: str, hook: Hook | None) -> None:
        super().__init__(part, hook)
        self.label = label
        self._term = json.dumps(part.for_core())

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        """The JSON of an earlier release lacks the parameters that came later."""
        self.__dict__.update(attributes, _term=json.dumps(attributes["part"].for_core()))

    def get_rewards(
        self,
        agents: list[Hashable],
        state: GameState,
        is_terminated: Flags,
        is_truncated: Flags,
        shared_info: dict[str, Any],
    ) -> dict[Hashable, float]:
        self._advance(state, shared_info)
        earned = None
        if self._running is not None:
            batch = self._batch(shared_info)
            batch._scene.done_flags = (self._row(is_terminated), self._row(is_truncated))
            earned = self._running.reward(batch)[0].astype(float).tolist()
        # A reset or a state that is set gives another previous record, and the term starts afresh.
        memory = self._memory[1] if self._previous is self._memory[0] else ()
        terminated = [bool(is_terminated.get(agent, False)) for agent in self._agents]
        paid, memory = _core.pay(self._term, self._previous, self._record, terminated, memory, earned)
        self._memory = (self._record, memory)
        return self._by_agent(paid, agents)

    def _row(self, flags: Flags) -> Any:
        return np.array([[flags.get(agent, False) for agent in self._agents]], bool)


class GoalTwin(RewardTwin):
    """Pays a goal once, even in an env that leaves the ball in the net."""

    _goal: bytes | None = None
    """The record of the last step, if the ball was in a goal."""

    def get_rewards(
        self,
        agents: list[Hashable],
        state: GameState,
        is_terminated: Flags,
        is_truncated: Flags,
        shared_info: dict[str, Any],
    ) -> dict[Hashable, float]:
        rewards = super().get_rewards(agents, state, is_terminated, is_truncated, shared_info)
        was_paid = self._previous is self._goal  # A reset or a state that is set gives another previous one.
        self._goal = self._record if state.goal_scored else None
        return dict.fromkeys(rewards, 0.0) if was_paid else rewards


class JudgedReward(CombinedReward):  # type: ignore[misc]
    """A `CombinedReward` that also keeps `shared_info["is_success"]`, by agent, up to date.

    :param judge: The terms whose total over an episode is above 0 in a success.
    """

    def __init__(self, *rewards_and_weights: tuple[RewardFunction, float], judge: CombinedReward) -> None:
        super().__init__(*rewards_and_weights)
        self.judge = judge
        self._totals: dict[Hashable, float] = {}

    def reset(self, agents: list[Hashable], initial_state: GameState, shared_info: dict[str, Any]) -> None:
        super().reset(agents, initial_state, shared_info)
        self.judge.reset(agents, initial_state, shared_info)
        self._totals = {}
        shared_info["is_success"] = dict.fromkeys(agents, False)

    def get_rewards(
        self,
        agents: list[Hashable],
        state: GameState,
        is_terminated: Flags,
        is_truncated: Flags,
        shared_info: dict[str, Any],
    ) -> Any:
        arguments = (agents, state, is_terminated, is_truncated, shared_info)
        rewards = super().get_rewards(*arguments)
        for agent, points in self.judge.get_rewards(*arguments).items():
            self._totals[agent] = self._totals.get(agent, 0.0) + points
        shared_info["is_success"] = {agent: self._totals[agent] > 0 for agent in agents}
        return rewards


def success_metrics(state: Any, shared_info: dict[str, Any]) -> dict[str, Any]:
    """For `RLGymVecEnv(metrics=)`: passes on `is_success`, where the env keeps it as `JudgedReward` does."""
    return {"is_success": shared_info["is_success"]} if "is_success" in shared_info else {}


def with_success_metrics(
    metrics: Callable[[Any, dict[str, Any]], Mapping[str, Any] | None], state: Any, shared_info: dict[str, Any]
) -> dict[str, Any]:
    return {**success_metrics(state, shared_info), **(metrics(state, shared_info) or {})}
