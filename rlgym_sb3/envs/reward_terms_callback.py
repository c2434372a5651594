"""Logs what each reward term contributes."""

import numpy as np

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.log_keys import record_mean
from rlgym_sb3.envs.passive_callback import PassiveCallback
from rlgym_sb3.envs.rlgym_vec_env import RLGymVecEnv
from rlgym_sb3.envs.split_env import GroupEnv
from rlgym_sb3.envs.step_infos import LazyInfos


class RewardTermsCallback(PassiveCallback):
    """Logs the mean that each reward term pays in a step as `reward/<term>`, before any normalisation.

    Pass it to `learn()` of a model whose env is an `RLGymVecEnv`. It logs once for each rollout.

    `reward_size/<term>` is the mean of its absolute value, since a zero-sum term's own mean is 0 in self-play.
    """

    def _on_training_start(self) -> None:
        env = self.training_env.unwrapped
        if not isinstance(env, RLGymVecEnv | GroupEnv):
            raise UsageError(f"RewardTermsCallback needs an RLGymVecEnv, not {type(env).__name__}")
        self._env = env
        self._names = list(env.reward_terms())
        self._sums, self._steps = np.zeros((2, env.num_envs, len(self._names)), np.float32), 0

    def _on_step(self) -> bool:
        if self._names:
            if isinstance(infos := self.locals.get("infos"), LazyInfos):  # Some matches may be a step further.
                terms = infos.step.reward_terms[:, : len(self._names)]
            else:
                terms = np.column_stack(list(self._env.reward_terms().values()))
            self._sums[0] += terms
            self._sums[1] += np.abs(terms)
            self._steps += len(terms)
        return True

    def _on_rollout_end(self) -> None:
        if not self._steps:
            return
        sums = self._sums.sum(axis=1, dtype=float)
        for group, means in zip(("reward", "reward_size"), sums / self._steps, strict=True):
            for name, mean in zip(self._names, means, strict=True):
                record_mean(self.logger, group, name, mean)
        self._sums[:], self._steps = 0, 0
