"""DQN and QRDQN for many rows, with prioritised replay."""

import math
from abc import abstractmethod
from io import BufferedIOBase
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import sb3_contrib
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import NStepReplayBuffer
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import MaybeCallback, Schedule
from stable_baselines3.common.utils import polyak_update

from rlgym_sb3.algorithms.q_learning.replay_buffers import (
    PrioritisedReplayBuffer,
    Transitions,
    check_prioritisable,
    end_unfinished_episodes,
    prioritise,
)
from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.common.errors import TrainingError, UsageError


class QLearning(OffPolicyAlgorithm):
    """Goes before the stock algorithm among a class's bases, and passes its other arguments on to that.

    It adds only plain numbers to a saved model, so the stock class can load one without this package.

    :param prioritized_replay: Replay a transition more often, the larger its last error was.
    :param prioritized_replay_alpha: How much priorities count, from 0 (not at all) to 1 (in proportion).
    :param prioritized_replay_beta: How much of the resulting bias the loss corrects at first, from 0 to 1. It rises to
        1 by the end of training.
    :param prioritized_replay_eps: Added to each error to give the priority, so that every transition can come up again.
    """

    batch_norm_stats: list[torch.Tensor]
    batch_norm_stats_target: list[torch.Tensor]
    exploration_rate: float
    exploration_schedule: Schedule
    max_grad_norm: Any
    target_update_interval: int

    def __init__(
        self,
        *args: Any,
        prioritized_replay: bool = False,
        prioritized_replay_alpha: float = 0.6,
        prioritized_replay_beta: float = 0.4,
        prioritized_replay_eps: float = 1e-6,
        **kwargs: Any,
    ) -> None:
        self.prioritized_replay = prioritized_replay
        self.prioritized_replay_alpha = prioritized_replay_alpha
        self.prioritized_replay_beta = prioritized_replay_beta
        self.prioritized_replay_eps = prioritized_replay_eps
        super().__init__(*args, **kwargs)

    @abstractmethod
    def _networks(self) -> tuple[torch.nn.Module, torch.nn.Module]:
        """The network that learns, and the target network."""

    @abstractmethod
    def _losses_and_errors(self, transitions: Transitions) -> tuple[torch.Tensor, torch.Tensor]:
        """Two columns: each transition's loss, and the error whose size sets its priority."""

    @property
    def current_beta(self) -> float:
        # The last step of many rows can overshoot the end.
        return 1 - (1 - self.prioritized_replay_beta) * max(self._current_progress_remaining, 0.0)

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        self.policy.set_training_mode(True)
        self._update_learning_rate(self.policy.optimizer)
        draw_loss = self._prioritised_loss if self.prioritized_replay else self._uniform_loss
        mean_loss = fmean(self._descend(draw_loss(batch_size)) for _ in range(gradient_steps))
        self._n_updates += gradient_steps
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        self.logger.record("train/loss", mean_loss)
        if self.prioritized_replay:
            self.logger.record("train/prioritized_replay_beta", self.current_beta)

    def load_replay_buffer(self, path: str | Path | BufferedIOBase, truncate_last_traj: bool = True) -> None:
        """The file may have been saved with or without priorities. This model's settings decide how they are used."""
        super().load_replay_buffer(path, truncate_last_traj)
        self._prioritise_if_asked()

    def predict(
        self,
        observation: Array | dict[str, Array],
        state: tuple[Array, ...] | None = None,
        episode_start: Array | None = None,
        deterministic: bool = False,
    ) -> tuple[Array, tuple[Array, ...] | None]:
        """The greedy actions. Unless `deterministic`, each is a random one with a chance of `exploration_rate`.

        Each row draws for itself. Stock DQN and QRDQN make one draw, so that all rows explore or none does.
        """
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

    def _follow_exploration_schedule(self) -> None:
        self.exploration_rate = self.exploration_schedule(self._current_progress_remaining)
        self.logger.record("rollout/exploration_rate", self.exploration_rate)

    def _uniform_loss(self, batch_size: int) -> torch.Tensor:
        assert self.replay_buffer is not None
        losses, _ = self._losses_and_errors(self.replay_buffer.sample(batch_size, self._vec_normalize_env))
        return losses.mean()

    def _prioritised_loss(self, batch_size: int) -> torch.Tensor:
        assert isinstance(self.replay_buffer, PrioritisedReplayBuffer)
        batch = self.replay_buffer.sample_by_priority(batch_size, self.current_beta, self._vec_normalize_env)
        losses, errors = self._losses_and_errors(batch.transitions)
        priorities = abs(errors.numpy(force=True).ravel()) + self.prioritized_replay_eps
        if not np.isfinite(priorities).all():  # before the descent, while the network is still sound
            raise TrainingError(f"at step {self.num_timesteps:,}, a transition's error was NaN or infinite")
        self.replay_buffer.priorities.update(batch.slots, priorities)
        return (batch.weights * losses).mean()

    def _descend(self, loss: torch.Tensor) -> float:
        self.policy.optimizer.zero_grad()
        torch.autograd.backward(loss)
        if self.max_grad_norm is not None:
            torch.nn.utils.clip_grad_norm_(self.policy.parameters(), self.max_grad_norm)
        self.policy.optimizer.step()
        return loss.item()

    def _targets(self, transitions: Transitions, next_values: torch.Tensor) -> torch.Tensor:
        discounts = self.gamma if transitions.discounts is None else transitions.discounts
        return transitions.rewards + next_values * (discounts * (1 - transitions.dones))

    def _on_step(self) -> None:
        # SB3 rounds the interval down to whole vector steps, which can nearly halve it, and keeps a count of its own.
        if self.num_timesteps % self.target_update_interval < self.n_envs:
            learning, target = self._networks()
            polyak_update(learning.parameters(), target.parameters(), self.tau)
            polyak_update(self.batch_norm_stats, self.batch_norm_stats_target, 1.0)
        self._follow_exploration_schedule()

    def _setup_model(self) -> None:
        # Here and not in the constructor, which `load` bypasses.
        self._check_settings()
        as_given = self.replay_buffer_class, dict(self.replay_buffer_kwargs)
        super()._setup_model()
        # SB3 writes its choice of buffer over these. Saved, that would outrank an `n_steps` or `gamma` given to `load`.
        self.replay_buffer_class, self.replay_buffer_kwargs = as_given
        self._prioritise_if_asked()

    def _setup_learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        reset_num_timesteps: bool = True,
        tb_log_name: str = "run",
        progress_bar: bool = False,
    ) -> Any:
        resets_env = reset_num_timesteps or self._last_obs is None
        if resets_env and isinstance(self.replay_buffer, NStepReplayBuffer):
            end_unfinished_episodes(self.replay_buffer)
        prepared = super()._setup_learn(total_timesteps, callback, reset_num_timesteps, tb_log_name, progress_bar)
        # SB3 does this only after a step, which leaves the first step of every row greedy.
        self._update_current_progress_remaining(self.num_timesteps, max(self._total_timesteps, 1))
        self._follow_exploration_schedule()
        return prepared

    def _prioritise_if_asked(self) -> None:
        if self.prioritized_replay:
            assert self.replay_buffer is not None
            self.replay_buffer = prioritise(self.replay_buffer, self.prioritized_replay_alpha)

    def _check_settings(self) -> None:
        for name in ("prioritized_replay_alpha", "prioritized_replay_beta"):
            if not 0 <= getattr(self, name) <= 1:
                raise UsageError(f"{name} must be from 0 to 1, not {getattr(self, name)}")
        for name in ("prioritized_replay_eps", "target_update_interval"):
            if not 0 < getattr(self, name) < math.inf:
                raise UsageError(f"{name} must be finite and above 0, not {getattr(self, name)}")
        if self.prioritized_replay:
            check_prioritisable(self.replay_buffer_class, self.optimize_memory_usage)


class DQN(QLearning, stable_baselines3.DQN):
    """Takes the arguments of SB3's DQN and those of `QLearning`. Priorities come from the absolute TD error."""

    def _networks(self) -> tuple[torch.nn.Module, torch.nn.Module]:
        return self.q_net, self.q_net_target

    def _losses_and_errors(self, transitions: Transitions) -> tuple[torch.Tensor, torch.Tensor]:
        with torch.no_grad():
            best_next = self.q_net_target(transitions.next_observations).amax(dim=1, keepdim=True)
            targets = self._targets(transitions, best_next)
        values = self.q_net(transitions.observations).gather(1, transitions.actions.long())
        return torch.nn.functional.smooth_l1_loss(values, targets, reduction="none"), values.detach() - targets


class QRDQN(QLearning, sb3_contrib.QRDQN):
    """Takes the arguments of sb3_contrib's QRDQN and those of `QLearning`. Priorities come from the quantile loss."""

    def _networks(self) -> tuple[torch.nn.Module, torch.nn.Module]:
        return self.quantile_net, self.quantile_net_target

    def _losses_and_errors(self, transitions: Transitions) -> tuple[torch.Tensor, torch.Tensor]:
        with torch.no_grad():
            next_quantiles = self.quantile_net_target(transitions.next_observations)
            best_actions = next_quantiles.mean(dim=1).argmax(dim=1)
            targets = self._targets(transitions, _of_actions(next_quantiles, best_actions))
        quantiles = _of_actions(self.quantile_net(transitions.observations), transitions.actions.long())
        losses = _quantile_losses(quantiles, targets)
        return losses, losses


def _of_actions(quantiles: torch.Tensor, actions: torch.Tensor) -> torch.Tensor:
    """From (transitions, quantiles, actions) to (transitions, quantiles)."""
    return quantiles.gather(2, actions.view(-1, 1, 1).expand(-1, quantiles.shape[1], 1)).squeeze(2)


def _quantile_losses(quantiles: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """The quantile Huber loss (Dabney et al., 2018) of each transition. sb3_contrib offers only a batch's mean."""
    count = quantiles.shape[1]
    levels = (torch.arange(count, device=quantiles.device)[:, None] + 0.5) / count
    estimates, outcomes = quantiles[:, :, None].expand(-1, -1, count), targets[:, None, :].expand(-1, count, -1)
    slopes = torch.where(outcomes < estimates, 1 - levels, levels)
    distances = torch.nn.functional.smooth_l1_loss(estimates, outcomes, reduction="none")
    return (slopes * distances).sum(dim=1).mean(dim=1, keepdim=True)
