"""PPO and MaskablePPO: their added settings, and the update."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from numbers import Real
from typing import Any, get_args

import sb3_contrib
import stable_baselines3
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.common.utils import explained_variance
from stable_baselines3.common.vec_env import VecEnv

from rlgym_sb3.algorithms.ppo import minibatches
from rlgym_sb3.algorithms.ppo.forward import Precision
from rlgym_sb3.algorithms.ppo.forward_choice import passes_through
from rlgym_sb3.algorithms.ppo.gradient import Gradient
from rlgym_sb3.algorithms.ppo.loss import FIGURES, PPOLoss
from rlgym_sb3.algorithms.ppo.minibatches import Minibatch, Samples
from rlgym_sb3.algorithms.ppo.optimizer_step import CriticSettings, OptimizerStep, critics_parameters
from rlgym_sb3.algorithms.ppo.rollouts import RolloutCollection
from rlgym_sb3.common.errors import UsageError, unknown_name
from rlgym_sb3.common.validation import whole_number

# SB3 stops an update at this multiple of `target_kl`.
_KL_MARGIN = 1.5
_KL = FIGURES.index("approx_kl")


class _FastPPO(RolloutCollection):
    """Goes before the stock algorithm among a class's bases, and passes its other arguments on to that."""

    batch_size: Any
    n_epochs: int
    clip_range: Any
    clip_range_vf: Any
    normalize_advantage: bool
    target_kl: float | None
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
        **kwargs: Any,
    ) -> None:
        self.critic_learning_rate = critic_learning_rate
        self.critic_max_grad_norm = critic_max_grad_norm
        self.n_rollouts = n_rollouts
        self.micro_batch_size = micro_batch_size
        self.precision = precision
        self.precondition = precondition
        super().__init__(*args, **kwargs)

    def train(self) -> None:
        if not self.rollout_buffer.full:
            raise UsageError("train() needs a whole rollout, and there is none. learn() collects and trains.")
        self.policy.set_training_mode(True)
        self._update_learning_rate(self.policy.optimizer)
        objective = PPOLoss(self._now(self.clip_range), self._now(self.clip_range_vf), self.ent_coef, self.vf_coef)
        critics_own = CriticSettings(self._now(self.critic_learning_rate), self.critic_max_grad_norm)
        passes, epoch_of_batches = passes_through(self.policy, self.precision), self._epochs()
        is_critic_apart = any(own is not None for own in critics_own)
        critic = critics_parameters(self.policy, passes, epoch_of_batches) if is_critic_apart else set()
        descent = OptimizerStep(self.policy, self.max_grad_norm, critics_own, critic, self.precondition)
        gradient = Gradient(
            passes, objective, descent.parameters, self.normalize_advantage, self.micro_batch_size, self.process_group
        )
        epochs: list[list[torch.Tensor]] = []
        has_stopped = False
        while len(epochs) < self.n_epochs and not has_stopped:
            epochs.append([])
            for batch in epoch_of_batches():
                descent.clear()
                epochs[-1].append(figures := gradient.accumulate(batch))
                if has_stopped := self.target_kl is not None and bool(figures[_KL] > _KL_MARGIN * self.target_kl):
                    if self.verbose:
                        print(f"Stopping in epoch {len(epochs)}, where the KL divergence is {figures[_KL]:.2f}")
                    break
                descent.step()
            self._n_updates += 1
        self._record(epochs, objective, critics_own)
        # Or `learn` could return a ruined model. Ranks leave an update together, and rank 0 finds this as it goes on.
        if not self.process_group and any(own.isnan().any() for own in descent.parameters):
            raise ValueError(
                f"The update at step {self.num_timesteps:,} has made the weights NaN. Either a reward or an "
                "observation is not finite, or training has diverged: lower the learning rate."
            )

    def _now(self, value: float | Schedule | None) -> Any:
        if value is None:
            return None
        return float(value(self._current_progress_remaining) if callable(value) else value)

    def _epochs(self) -> Callable[[], Iterator[Minibatch]]:
        buffer = self.rollout_buffer
        if type(buffer) not in minibatches.STOCK_BUFFERS:
            return partial(minibatches.drawn_by, buffer, self.batch_size)
        rollouts = [*self._earlier_rollouts, minibatches.samples_in(buffer)][-self.n_rollouts :]
        self._rollouts_to_keep = rollouts[1:] if len(rollouts) == self.n_rollouts else rollouts
        return partial(minibatches.shuffled, minibatches.joined(rollouts), buffer, self.batch_size)

    def collect_rollouts(self, *args: Any, **kwargs: Any) -> bool:
        self._earlier_rollouts = self._rollouts_to_keep
        return super().collect_rollouts(*args, **kwargs)

    def _record(self, epochs: list[list[torch.Tensor]], objective: PPOLoss, critics_own: CriticSettings) -> None:
        """What SB3 does: the last loss, the last epoch's divergence, and other means over all batches."""
        batches = torch.stack([figures for epoch in epochs for figures in epoch]).cpu()
        buffer = self.rollout_buffer
        values = {
            **dict(zip(FIGURES, batches.mean(dim=0).tolist(), strict=True)),
            "loss": batches[-1, 0].item(),
            "approx_kl": batches[-len(epochs[-1]) :, _KL].mean().item(),
            "explained_variance": explained_variance(buffer.values.flatten(), buffer.returns.flatten()),
            "std": self.policy.log_std.exp().mean().item() if hasattr(self.policy, "log_std") else None,
            "clip_range": objective.clip_range,
            "clip_range_vf": objective.clip_range_vf,
            "critic_learning_rate": critics_own.learning_rate,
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
        passes_through(self.policy, self.precision)
        self._forget_rollouts()

    def _setup_learn(
        self, total_timesteps: int, callback: Any = None, reset_num_timesteps: bool = True, *args: Any, **kwargs: Any
    ) -> Any:
        if reset_num_timesteps or self._last_obs is None:
            self._forget_rollouts()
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


def _is_plain_adam(optimizer: torch.optim.Optimizer) -> bool:
    extras = ("weight_decay", "amsgrad", "maximize")
    return isinstance(optimizer, torch.optim.Adam) and not any(optimizer.defaults[name] for name in extras)


class PPO(_FastPPO, stable_baselines3.PPO):
    """SB3's PPO, with the same arguments and mathematics, made fast. Stock SB3 loads its files without this package.

    :param critic_learning_rate: The critic's own. `learning_rate` is then the actor's, and that of what they share.
    :param critic_max_grad_norm: The critic's own limit. `max_grad_norm` then limits the rest of the gradient.
    :param n_rollouts: Train on this many of the latest rollouts, each with its own probabilities and advantages.
    :param micro_batch_size: The most samples in memory at once. A larger batch's gradient is accumulated.
    :param precision: With "bfloat16", hidden layers compute in that where the hardware has it. Weights stay float32.
    :param precondition: Adam works along the principal axes of each weight matrix's gradients, as in SOAP.
    """


class MaskablePPO(_FastPPO, sb3_contrib.MaskablePPO):
    """sb3-contrib's MaskablePPO, made fast in the same way as `PPO`, whose added arguments it takes."""

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: Any, n_rollout_steps: int, use_masking: bool = True
    ) -> bool:
        return super().collect_rollouts(env, callback, rollout_buffer, n_rollout_steps, use_masking)
