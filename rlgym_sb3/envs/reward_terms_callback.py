"""Logs what each reward term contributes."""

from typing import Protocol, runtime_checkable

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.log_keys import record_mean


@runtime_checkable
class _HasRewardTerms(Protocol):
    """An `RLGymVecEnv`, or a view of some of its rows."""

    def reward_terms(self) -> dict[str, Array]: ...


class RewardTermsCallback(BaseCallback):
    """Logs the mean that each reward term pays in a step as `reward/<term>`, before any normalisation.

    Pass it to `learn()` of a model whose env is an `RLGymVecEnv`. It logs once for each rollout.

    `reward_size/<term>` is the mean of its absolute value, since a zero-sum term's own mean is 0 in self-play.
    """

    def _on_training_start(self) -> None:
        env = self.training_env.unwrapped
        if not isinstance(env, _HasRewardTerms):
            raise UsageError(f"RewardTermsCallback needs an RLGymVecEnv, not {type(env).__name__}")
        self._env = env
        self._names = list(env.reward_terms())
        self._sums, self._steps = np.zeros((2, len(self._names))), 0

    def _on_step(self) -> bool:
        if self._names:
            terms = np.array(list(self._env.reward_terms().values()))
            self._sums += terms.sum(axis=1), np.abs(terms).sum(axis=1)
            self._steps += terms.shape[1]
        return True

    def _on_rollout_end(self) -> None:
        if not self._steps:
            return
        for group, means in zip(("reward", "reward_size"), (self._sums / self._steps).tolist(), strict=True):
            for name, mean in zip(self._names, means, strict=True):
                record_mean(self.logger, group, name, mean)
        self._sums[:], self._steps = 0, 0
