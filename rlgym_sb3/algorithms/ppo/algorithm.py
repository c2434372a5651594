"""PPO and MaskablePPO: their added settings, and SB3's two loops, `collect_rollouts` and `train`."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from numbers import Real
from typing import Any, get_args

import numpy as np
import sb3_contrib
import stable_baselines3
import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.utils import is_masking_supported
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.common.utils import explained_variance, obs_as_tensor
from stable_baselines3.common.vec_env import VecEnv

from rlgym_sb3.algorithms.critic_parameters import critic_parameters
from rlgym_sb3.algorithms.ppo import minibatches
from rlgym_sb3.algorithms.ppo.forward import Decision, PolicyForward, Precision, fastest_forward
from rlgym_sb3.algorithms.ppo.gradient import METRICS, Gradient, PPOLoss, ProcessGroup
from rlgym_sb3.algorithms.ppo.minibatches import Minibatch, Samples
from rlgym_sb3.algorithms.ppo.optimizer_step import CriticSettings, OptimizerStep
from rlgym_sb3.algorithms.ppo.policy_choice import choose_policy, keep_entities_unnormalized, warn_of_ignored_layers
from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.common.errors import UsageError, unknown_name
from rlgym_sb3.common.validation import whole_number

# SB3 stops an update at this multiple of `target_kl`.
_KL_MARGIN = 1.5
_KL = METRICS.index("approx_kl")


class _FastPPO(OnPolicyAlgorithm):
    """Goes before the stock algorithm among a class's bases, and passes its other arguments on to that."""

    batch_size: Any
    n_epochs: int
    clip_range: Any
    clip_range_vf: Any
    normalize_advantage: bool
    target_kl: float | None
    process_group: ProcessGroup | None = None
    _earlier_rollouts: list[Samples]
    _rollouts_to_keep: list[Samples]

    def __init__(
        self,
        *args: Any,
        critic_learning_rate: float | Schedule | None = None,
        critic_max_grad_norm: float | None = None,
        n_rollouts: int = 1,
        micro_batch_size: int | None = None,
        precision: Precision = "float32",
        precondition: bool = False,
        _init_setup_model: bool = True,
        **kwargs: Any,
    ) -> None:
        self.critic_learning_rate = critic_learning_rate
        self.critic_max_grad_norm = critic_max_grad_norm
        self.n_rollouts = n_rollouts
        self.micro_batch_size = micro_batch_size
        self.precision = precision
        self.precondition = precondition
        super().__init__(*args, _init_setup_model=False, **kwargs)  # type: ignore[misc]
        # Not in `_setup_model`, as a saved model keeps the class that it was trained with.
        self.policy_class, self.policy_kwargs = choose_policy(self.policy_class, self.policy_kwargs, self.env)
        if _init_setup_model:
            self._setup_model()
            warn_of_ignored_layers(self.policy)

    @property
    def slow_path_reason(self) -> str | None:
        """Why this model's policy misses some of the optimisations, or None if it gets all that its device has."""
        return fastest_forward(self.policy, self.precision).slow_path_reason

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: Any, n_rollout_steps: int, use_masking: bool = False
    ) -> bool:
        """The local variables have SB3's names and meanings, because callbacks read them."""
        if use_masking and not is_masking_supported(env):
            raise UsageError("This env has no action masks: give RLGymVecEnv action_masks=, or learn without masking.")
        self._earlier_rollouts = self._rollouts_to_keep
        self.policy.set_training_mode(False)
        rollout_buffer.reset()
        if self.use_sde:
            self.policy.reset_noise(env.num_envs)
        callback.on_rollout_start()
        forward = fastest_forward(self.policy, self.precision)
        n_steps = 0
        while n_steps < n_rollout_steps:
            if self.use_sde and self.sde_sample_freq > 0 and n_steps % self.sde_sample_freq == 0:
                self.policy.reset_noise(env.num_envs)
            obs_tensor = obs_as_tensor(self._last_obs, self.device)  # type: ignore[arg-type]
            action_masks = np.array(env.env_method("action_masks")) if use_masking else None
            decision = self._act(forward, obs_tensor, action_masks)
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

    def train(self) -> None:
        if not self.rollout_buffer.full:
            raise UsageError("train() needs a whole rollout, and there is none. learn() collects and trains.")
        self.policy.set_training_mode(True)
        self._update_learning_rate(self.policy.optimizer)
        clip_range, clip_range_vf = self._current_value(self.clip_range), self._current_value(self.clip_range_vf)
        objective = PPOLoss(clip_range, clip_range_vf, self.ent_coef, self.vf_coef)
        critic_settings = CriticSettings(self._current_value(self.critic_learning_rate), self.critic_max_grad_norm)
        forward, epoch_of_batches = fastest_forward(self.policy, self.precision), self._epochs()
        is_critic_apart = any(setting is not None for setting in critic_settings)
        critic = critic_parameters(self) if is_critic_apart else set()
        optimizer_step = OptimizerStep(self.policy, self.max_grad_norm, critic_settings, critic, self.precondition)
        gradient = Gradient(
            forward,
            objective,
            optimizer_step.parameters,
            self.normalize_advantage,
            self.micro_batch_size,
            self.process_group,
        )
        epochs: list[list[torch.Tensor]] = []
        has_stopped = False
        while len(epochs) < self.n_epochs and not has_stopped:
            epochs.append([])
            for batch in epoch_of_batches():
                optimizer_step.zero_grad()
                epochs[-1].append(metrics := gradient.accumulate(batch))
                if has_stopped := self.target_kl is not None and bool(metrics[_KL] > _KL_MARGIN * self.target_kl):
                    if self.verbose:
                        print(f"Stopping in epoch {len(epochs)}, where the KL divergence is {metrics[_KL]:.2f}")
                    break
                optimizer_step.step()
            self._n_updates += 1
        self._record(epochs, objective, critic_settings)
        # Or `learn` could return a ruined model. Ranks leave an update together, and rank 0 finds this as it goes on.
        if not self.process_group and torch.stack([weight.isnan().any() for weight in optimizer_step.parameters]).any():
            raise ValueError(
                f"The update at step {self.num_timesteps:,} has made the weights NaN. Either a reward or an "
                "observation is not finite, or training has diverged: lower the learning rate."
            )

    @torch.no_grad()
    def _act(self, forward: PolicyForward, observations: Any, masks: Array | None) -> Decision:
        decision = forward.act(observations, masks)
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

    def _current_value(self, value: float | Schedule | None) -> Any:
        if value is None:
            return None
        return float(value(self._current_progress_remaining) if callable(value) else value)

    def _epochs(self) -> Callable[[], Iterator[Minibatch]]:
        buffer = self.rollout_buffer
        if type(buffer) not in minibatches.STOCK_BUFFERS:
            return partial(minibatches.from_custom_buffer, buffer, self.batch_size)
        rollouts = [*self._earlier_rollouts, minibatches.samples_in(buffer)][-self.n_rollouts :]
        self._rollouts_to_keep = rollouts[1:] if len(rollouts) == self.n_rollouts else rollouts
        return partial(minibatches.shuffled, minibatches.concatenated(rollouts), buffer, self.batch_size)

    def _record(self, epochs: list[list[torch.Tensor]], objective: PPOLoss, critic_settings: CriticSettings) -> None:
        """What SB3 does: the last loss, the last epoch's divergence, and other means over all batches."""
        batches = torch.stack([metrics for epoch in epochs for metrics in epoch]).cpu()
        buffer = self.rollout_buffer
        values = {
            **dict(zip(METRICS, batches.mean(dim=0).tolist(), strict=True)),
            "loss": batches[-1, 0].item(),
            "approx_kl": batches[-len(epochs[-1]) :, _KL].mean().item(),
            "explained_variance": explained_variance(buffer.values.flatten(), buffer.returns.flatten()),
            "std": self.policy.log_std.exp().mean().item() if hasattr(self.policy, "log_std") else None,
            "clip_range": objective.clip_range,
            "clip_range_vf": objective.clip_range_vf,
            "critic_learning_rate": critic_settings.learning_rate,
        }
        for key, value in values.items():
            if value is not None:
                self.logger.record(f"train/{key}", value)
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")

    def _setup_model(self) -> None:
        # Here and not in the constructor, which `load` bypasses.
        self._check_settings()
        super()._setup_model()
        if self.n_rollouts > 1 and type(self.rollout_buffer) not in minibatches.STOCK_BUFFERS:
            raise UsageError("n_rollouts must be 1 with a rollout_buffer_class, which draws its own batches")
        if self.precondition and not _is_plain_adam(self.policy.optimizer):
            raise UsageError(
                "precondition needs the Adam optimiser, with no weight_decay, amsgrad or maximize. "
                "For another, set precondition to false, and the learning_rate to about a third."
            )
        fastest_forward(self.policy, self.precision)
        keep_entities_unnormalized(self.policy, self.env)
        self._forget_rollouts()

    def _setup_learn(
        self, total_timesteps: int, callback: Any = None, reset_num_timesteps: bool = True, *args: Any, **kwargs: Any
    ) -> Any:
        if reset_num_timesteps or self._last_obs is None:
            self._forget_rollouts()
        keep_entities_unnormalized(self.policy, self.env)  # The env may be another by now.
        return super()._setup_learn(total_timesteps, callback, reset_num_timesteps, *args, **kwargs)

    def _forget_rollouts(self) -> None:
        self._earlier_rollouts, self._rollouts_to_keep = [], []

    def _maybe_recommend_cpu(self, mlp_class_name: str = "ActorCriticPolicy") -> None:
        """SB3's advice against a GPU is for a few rows and small batches."""

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "process_group", "_earlier_rollouts", "_rollouts_to_keep"]

    def _check_settings(self) -> None:
        if whole_number("n_rollouts", self.n_rollouts, least=1) is None:
            raise UsageError("n_rollouts must be a whole number, 1 or more, not None")
        whole_number("micro_batch_size", self.micro_batch_size, least=1)
        if self.precision not in get_args(Precision):
            raise UsageError(unknown_name("precision", self.precision, get_args(Precision)))
        if not isinstance(self.precondition, bool):
            raise UsageError(f"precondition must be True or False, not {self.precondition!r}")
        rate, limit = self.critic_learning_rate, self.critic_max_grad_norm
        if not (rate is None or callable(rate) or (isinstance(rate, Real) and 0 <= float(rate) < math.inf)):
            raise UsageError(f"critic_learning_rate must be a schedule or a finite number, 0 or more, not {rate!r}")
        if not (limit is None or (isinstance(limit, Real) and float(limit) > 0)):
            raise UsageError(f"critic_max_grad_norm must be a number above 0, not {limit!r}")


def _stacked(observations: list[Any]) -> Any:
    if isinstance(observations[0], dict):
        return {key: np.stack([observation[key] for observation in observations]) for key in observations[0]}
    return np.stack(observations)


def _is_plain_adam(optimizer: torch.optim.Optimizer) -> bool:
    extras = ("weight_decay", "amsgrad", "maximize")
    return isinstance(optimizer, torch.optim.Adam) and not any(optimizer.defaults[name] for name in extras)


class PPO(_FastPPO, stable_baselines3.PPO):
    """This is SB3's PPO, made fast, with the same arguments and mathematics.

    Its `policy_kwargs` also take `layer_norm`, `residual`, `attention`, `entities`, and `shared` layers in `net_arch`.
    Unless a model uses one of those, stock SB3 loads its file without this package. It takes these further arguments.

    :param critic_learning_rate: The learning rate of the critic, as a number or a schedule. If it is given,
        `learning_rate` applies only to the actor and to the layers that the two share.
    :param critic_max_grad_norm: The limit on the norm of the critic's gradient. If it is given, `max_grad_norm` limits
        only the rest of the gradient.
    :param n_rollouts: Each update trains on this many of the latest rollouts, each with the probabilities and
        advantages that it was collected with.
    :param micro_batch_size: The most samples that go through the networks at once. The gradient of a larger batch is
        accumulated, which saves memory.
    :param precision: With "bfloat16", the hidden layers compute in that type where the hardware has it. The weights
        stay in float32.
    :param precondition: Whether Adam works along the principal axes of each weight matrix's gradients, as in the SOAP
        optimiser.
    """


class MaskablePPO(_FastPPO, sb3_contrib.MaskablePPO):
    """This is sb3-contrib's MaskablePPO, made fast in the same way as `PPO`. It takes the same further arguments."""

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: Any, n_rollout_steps: int, use_masking: bool = True
    ) -> bool:
        return super().collect_rollouts(env, callback, rollout_buffer, n_rollout_steps, use_masking)
