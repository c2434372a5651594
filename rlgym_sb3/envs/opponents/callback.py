"""Feeds the opponent "past", and logs how the learner fares against each opponent."""

import numpy as np

from rlgym_sb3.agents.policy.frozen_policy import FrozenPolicy
from rlgym_sb3.common.defaults import USUAL_POOL_SIZE, USUAL_SNAPSHOT_FREQ
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.log_keys import record_mean
from rlgym_sb3.common.validation import whole_number
from rlgym_sb3.envs.opponents.snapshot_pool import Snapshot
from rlgym_sb3.envs.passive_callback import PassiveCallback
from rlgym_sb3.envs.rlgym_vec_env import RLGymVecEnv
from rlgym_sb3.envs.step_infos import episode_ends


class OpponentsCallback(PassiveCallback):
    """Takes the snapshots of the model that the opponent "past" plays, and logs the results against each opponent.

    `opponents/<name>` is the share of the episodes against that opponent that the model won, with a draw as half a win.

    :param snapshot_freq: The steps between two snapshots for "past", counted over all rows. The first is at the start.
    :param pool_size: The most snapshots that "past" keeps.
    """

    def __init__(self, snapshot_freq: int = USUAL_SNAPSHOT_FREQ, pool_size: int = USUAL_POOL_SIZE) -> None:
        super().__init__()
        self._snapshot_freq = whole_number("snapshot_freq", snapshot_freq, least=1) or USUAL_SNAPSHOT_FREQ
        self._pool_size = whole_number("pool_size", pool_size, least=1) or USUAL_POOL_SIZE

    def _on_training_start(self) -> None:
        env = self.training_env.unwrapped
        if not isinstance(env, RLGymVecEnv):
            raise UsageError(f"OpponentsCallback needs an RLGymVecEnv, not {type(env).__name__}")
        self._past = env._past
        self._first_rows = {env.rows_of(match)[0] for match in range(env.n_matches)}
        env._move_opponents(self.model.device)

    def _on_rollout_start(self) -> None:
        if self._past is None:
            return
        steps, pool = self.model.num_timesteps, self._past.pool
        # The count is lower than before if learn() has started it again.
        if not pool or not 0 <= steps - pool[-1].steps < self._snapshot_freq:
            self._past.add(Snapshot(FrozenPolicy.of(self.model), steps), self._pool_size)
        self.logger.record("past/snapshots", len(pool))

    def _on_step(self) -> bool:
        ends = episode_ends(self.locals["dones"], self.locals["infos"])
        for row, opponent, lead in zip(ends.rows.tolist(), ends.opponents, ends.goal_differences, strict=True):
            if opponent is not None and row in self._first_rows:
                record_mean(self.logger, "opponents", opponent, (np.sign(lead) + 1) / 2)
        return True
