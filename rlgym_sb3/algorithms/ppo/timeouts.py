"""Adds to the last reward of a truncated episode the value of the state that it was left in."""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

from rlgym_sb3.algorithms.ppo.rollout_buffer import DeviceRollout
from rlgym_sb3.backends.buffers import Array, Observations
from rlgym_sb3.envs.step_infos import Infos, timeouts


class TimeoutBootstrap:
    """One pass through the critic serves the timeouts of many steps, where SB3 makes one for each row.

    A user's own buffer gets each step's rewards with the values in them, as it would from SB3.
    """

    def __init__(self, values_of: Callable[[Observations], Tensor], gamma: float, buffer: Any) -> None:
        self._values_of, self._gamma, self._buffer = values_of, gamma, buffer
        self._places: list[Array] = []
        """In the buffer's rewards, flattened."""
        self._observations: list[Any] = []

    def add(self, rewards: Array, dones: Array, infos: Infos) -> None:
        """Before the step goes into the buffer."""
        if (found := timeouts(dones, infos)) is None:
            return
        rows, observations = found
        if not isinstance(self._buffer, DeviceRollout):
            rewards[rows] += self._discounted_values(observations)
            return
        if sum(map(len, self._places)) >= len(rewards):  # so that they take little memory
            self.finish()
        self._places.append(self._buffer.pos * len(rewards) + rows)
        self._observations.append(observations)

    def finish(self) -> None:
        if not self._places:
            return
        if isinstance(first := self._observations[0], dict):
            observations: Any = {key: np.concatenate([parts[key] for parts in self._observations]) for key in first}
        else:
            observations = np.concatenate(self._observations)
        self._buffer.rewards.flat[np.concatenate(self._places)] += self._discounted_values(observations)
        self._places, self._observations = [], []

    def _discounted_values(self, observations: Observations) -> Array:
        values: Array = self._gamma * self._values_of(observations).cpu().numpy().ravel()
        return values
