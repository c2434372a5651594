"""Fills a rollout buffer as SB3 does, for hundreds of rows."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.utils import is_masking_supported
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.utils import obs_as_tensor
from stable_baselines3.common.vec_env import VecEnv

from rlgym_sb3.algorithms.ppo.forward import Decision, PolicyForward, Precision
from rlgym_sb3.algorithms.ppo.forward_choice import passes_through
from rlgym_sb3.algorithms.ppo.process_group import ProcessGroup
from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.common.errors import UsageError


class RolloutCollection(OnPolicyAlgorithm):
    precision: Precision
    process_group: ProcessGroup | None = None

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: Any, n_rollout_steps: int, use_masking: bool = False
    ) -> bool:
        """The local variables have SB3's names and meanings, because callbacks read them."""
        if use_masking and not is_masking_supported(env):
            raise UsageError("This env has no action masks: give RLGymVecEnv action_masks=, or learn without masking.")
        self.policy.set_training_mode(False)
        rollout_buffer.reset()
        if self.use_sde:
            self.policy.reset_noise(env.num_envs)
        callback.on_rollout_start()
        passes = passes_through(self.policy, self.precision)
        n_steps = 0
        while n_steps < n_rollout_steps:
            if self.use_sde and self.sde_sample_freq > 0 and n_steps % self.sde_sample_freq == 0:
                self.policy.reset_noise(env.num_envs)
            obs_tensor = obs_as_tensor(self._last_obs, self.device)  # type: ignore[arg-type]
            action_masks = np.array(env.env_method("action_masks")) if use_masking else None
            decision = self._act(passes, obs_tensor, action_masks)
            actions, log_probs = decision.actions.cpu().numpy(), decision.log_probs
            clipped_actions = self._within_bounds(actions)
            new_obs, rewards, dones, infos = env.step(clipped_actions)
            values = decision.wait_for_values()
            self.num_timesteps += env.num_envs * (self.process_group.size if self.process_group else 1)
            callback.update_locals(locals())
            if not callback.on_step():
                return False
            self._update_info_buffer(infos, dones)
            n_steps += 1
            if isinstance(self.action_space, spaces.Discrete):
                actions = actions.reshape(-1, 1)
            self._bootstrap_timeouts(rewards, dones, infos)
            masks = {"action_masks": action_masks} if use_masking else {}
            rollout_buffer.add(self._last_obs, actions, rewards, self._last_episode_starts, values, log_probs, **masks)
            self._last_obs, self._last_episode_starts = new_obs, dones  # type: ignore[assignment]
        values = self._values_of(obs_as_tensor(new_obs, self.device))  # type: ignore[arg-type]
        rollout_buffer.compute_returns_and_advantage(last_values=values, dones=dones)
        callback.update_locals(locals())
        callback.on_rollout_end()
        return True

    @torch.no_grad()
    def _act(self, passes: PolicyForward, observations: Any, masks: Array | None) -> Decision:
        decision = passes.act(observations, masks)
        if decision.log_probs.isnan().any():  # A ValueError, as from torch's own distributions.
            raise ValueError(
                f"At step {self.num_timesteps:,}, the policy's probabilities are NaN. Either an observation is not "
                "finite, or training has diverged: lower the learning rate."
            )
        return decision

    @torch.no_grad()
    def _values_of(self, observations: Any) -> torch.Tensor:
        return self.policy.predict_values(observations)

    def _within_bounds(self, actions: Array) -> Array:
        if not isinstance(space := self.action_space, spaces.Box):
            return actions
        return self.policy.unscale_action(actions) if self.policy.squash_output else actions.clip(space.low, space.high)

    def _bootstrap_timeouts(self, rewards: Array, dones: Array, infos: list[dict[str, Any]]) -> None:
        """In one pass, where SB3 makes one for each row."""
        rows = [
            row
            for row in np.flatnonzero(dones).tolist()
            if infos[row].get("TimeLimit.truncated") and infos[row].get("terminal_observation") is not None
        ]
        if rows:
            last = _stacked([infos[row]["terminal_observation"] for row in rows])
            values = self._values_of(self.policy.obs_to_tensor(last)[0])
            rewards[rows] += self.gamma * values.cpu().numpy().ravel()


def _stacked(observations: list[Any]) -> Any:
    if isinstance(observations[0], dict):
        return {key: np.stack([own[key] for own in observations]) for key in observations[0]}
    return np.stack(observations)
