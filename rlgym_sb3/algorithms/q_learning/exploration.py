"""Epsilon-greedy exploration in which each row decides for itself."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import Schedule

from rlgym_sb3.backends.buffers import Array


class ExploringByRow(OffPolicyAlgorithm):
    """Stock DQN and QRDQN make one draw for all rows, so that all of them explore or none does."""

    exploration_rate: float
    exploration_schedule: Schedule

    def predict(
        self,
        observation: Array | dict[str, Array],
        state: tuple[Array, ...] | None = None,
        episode_start: Array | None = None,
        deterministic: bool = False,
    ) -> tuple[Array, tuple[Array, ...] | None]:
        """The greedy actions. Unless `deterministic`, each is a random one with a chance of `exploration_rate`."""
        actions, state = self.policy.predict(observation, state, episode_start, deterministic)
        if not deterministic:
            explores = np.random.random(actions.shape) < self.exploration_rate
            actions = np.where(explores, self._random_actions(actions.shape), actions)
        return actions, state

    def _sample_action(
        self, learning_starts: int, action_noise: ActionNoise | None = None, n_envs: int = 1
    ) -> tuple[Array, Array]:
        if self.num_timesteps >= learning_starts:
            return super()._sample_action(learning_starts, action_noise, n_envs)
        actions = self._random_actions((n_envs,))
        return actions, actions

    def _random_actions(self, shape: tuple[int, ...]) -> Array:
        assert isinstance(self.action_space, spaces.Discrete)
        return np.random.randint(int(self.action_space.n), size=shape, dtype=np.int64)

    def _setup_learn(self, *args: Any, **kwargs: Any) -> Any:
        prepared = super()._setup_learn(*args, **kwargs)
        # SB3 does this only after a step, which leaves the first step of every row greedy.
        self._update_current_progress_remaining(self.num_timesteps, max(self._total_timesteps, 1))
        self._follow_exploration_schedule()
        return prepared

    def _follow_exploration_schedule(self) -> None:
        self.exploration_rate = self.exploration_schedule(self._current_progress_remaining)
        self.logger.record("rollout/exploration_rate", self.exploration_rate)
