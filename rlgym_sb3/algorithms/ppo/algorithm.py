"""PPO and MaskablePPO: their added settings, and SB3's two loops, `collect_rollouts` and `train`."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial
from typing import Any

import numpy as np
import sb3_contrib
import stable_baselines3
import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.utils import is_masking_supported
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.common.utils import LinearSchedule, explained_variance
from stable_baselines3.common.vec_env import VecEnv

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.policy.transfer import arrays_to
from rlgym_sb3.agents.policy.weight_average import averaging
from rlgym_sb3.agents.public_bots.player import PublicBot
from rlgym_sb3.algorithms.critic_parameters import critic_parameters
from rlgym_sb3.algorithms.distillation.checks import check_student, check_teacher
from rlgym_sb3.algorithms.distillation.teaching import Teaching
from rlgym_sb3.algorithms.ppo import minibatches
from rlgym_sb3.algorithms.ppo.actor import Actor, Decision, DeviceActor
from rlgym_sb3.algorithms.ppo.collector import Collector, GroupCollector, TaughtCollector, Transition, takes_groups
from rlgym_sb3.algorithms.ppo.cuda_graphs import GraphPool
from rlgym_sb3.algorithms.ppo.forward import PolicyForward, fastest_forward
from rlgym_sb3.algorithms.ppo.gradient import METRICS, Gradient, PPOLoss, ProcessGroup
from rlgym_sb3.algorithms.ppo.minibatches import Minibatch, Samples
from rlgym_sb3.algorithms.ppo.optimizer_step import CriticSettings, OptimizerStep
from rlgym_sb3.algorithms.ppo.policy_choice import choose_policy, keep_entities_unnormalized, warn_of_ignored_layers
from rlgym_sb3.algorithms.ppo.precision import Precision
from rlgym_sb3.algorithms.ppo.rollout_buffer import ON_DEVICE, DeviceRollout
from rlgym_sb3.algorithms.ppo.setting_checks import (
    check_optimizer,
    check_settings,
    checked_filter,
    refuse_custom_buffer,
)
from rlgym_sb3.algorithms.ppo.thread_pool import thread_pool_size
from rlgym_sb3.algorithms.ppo.timeouts import TimeoutBootstrap
from rlgym_sb3.algorithms.ppo.update import KL, MinibatchStep
from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.envs.core_sharing import without_spinning
from rlgym_sb3.envs.passive_callback import is_passive
from rlgym_sb3.envs.rlgym_vec_env import RLGymVecEnv
from rlgym_sb3.envs.step_infos import unread_step

# SB3 stops an update at this multiple of `target_kl`.
_KL_MARGIN = 1.5
# Recording a graph takes as long as a few minibatches do without one.
_MINIBATCHES_WORTH_A_GRAPH = 6
# With fewer in a group, a worker's share takes less time than the policy's pass does.
_LEAST_MATCHES_A_WORKER = 4
# With fewer, the second pass through the policy costs a CPU more than it gains by keeping its cores busy.
_ROWS_WORTH_GROUPS_ON_A_CPU = 512
# A larger network keeps all of a CPU's cores busy by itself.
_MOST_WEIGHTS_BESIDE_PHYSICS = 200_000
_LARGEST_BLOCK_KEPT = 30 << 20
_FADING_TEACHER = LinearSchedule(1, 0, end_fraction=0.25)
# A young policy improves too fast for its older weights to be of use.
_LONGEST_AVERAGE = 0.05
"""As a share of the steps so far."""


class _FastPPO(OnPolicyAlgorithm):
    """Goes before the stock algorithm among a class's bases, and passes its other arguments on to that."""

    batch_size: Any
    n_epochs: int
    clip_range: Any
    clip_range_vf: Any
    normalize_advantage: bool
    target_kl: float | None
    process_group: ProcessGroup | None = None
    seconds_acting = 0.0
    """The time that this object has spent on choosing actions."""
    _actor: Actor | None = None
    _teaching: Teaching | None = None
    _advice: list[torch.Tensor]
    """The teacher's, for each step of the latest rollout."""
    _update_graphs: GraphPool | None = None
    _earlier_rollouts: list[Samples]
    _rollouts_to_keep: list[Samples]

    def __init__(
        self,
        *args: Any,
        critic_learning_rate: float | Schedule | None = None,
        critic_max_grad_norm: float | None = None,
        n_rollouts: int = 1,
        micro_batch_size: int | None = None,
        n_groups: int | None = None,
        precision: Precision = "auto",
        precondition: bool = False,
        advantage_filter: float | Schedule = 0.0,
        teacher: Agent | PublicBot | None = None,
        teacher_coef: float | Schedule | None = None,
        ema_steps: float = 0,
        play_temperature: float = 1.0,
        _init_setup_model: bool = True,
        **kwargs: Any,
    ) -> None:
        self.critic_learning_rate = critic_learning_rate
        self.critic_max_grad_norm = critic_max_grad_norm
        self.n_rollouts = n_rollouts
        self.micro_batch_size = micro_batch_size
        self.n_groups = n_groups
        self.precision = precision
        self.precondition = precondition
        self.advantage_filter = advantage_filter
        self.teacher, self.teacher_coef = teacher, teacher_coef
        self.ema_steps = ema_steps
        self.play_temperature = play_temperature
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

    def groups_in(self, env: VecEnv) -> int:
        """The number of groups that take turns in that env."""
        # gSDE's noise is for all rows together, and a teacher looks at all matches between two steps.
        if self.use_sde or self._teacher_weight() or not takes_groups(env):
            return 1
        base: Any = env.unwrapped
        if self.n_groups is not None:
            return min(self.n_groups, int(base.n_matches))
        # A policy with a forward() of its own may count on being given every row.
        is_stock = type(fastest_forward(self.policy, self.precision)) is not PolicyForward
        has_enough = base.n_workers and base.n_matches >= 2 * _LEAST_MATCHES_A_WORKER * base.n_workers
        is_small = sum(parameter.numel() for parameter in self.policy.parameters()) <= _MOST_WEIGHTS_BESIDE_PHYSICS
        gains_on_a_cpu = is_small and base.n_workers > 1 and env.num_envs >= _ROWS_WORTH_GROUPS_ON_A_CPU
        return 2 if is_stock and has_enough and (self.device.type != "cpu" or gains_on_a_cpu) else 1

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: Any, n_rollout_steps: int, use_masking: bool = False
    ) -> bool:
        """The local variables have SB3's names and meanings, because callbacks read them."""
        if use_masking and not is_masking_supported(env):
            raise UsageError("This env has no action masks: give RLGymVecEnv action_masks=, or learn without masking.")
        self._earlier_rollouts, self._advice = self._rollouts_to_keep, []
        self.policy.set_training_mode(False)
        rollout_buffer.reset()
        if self.use_sde:
            self.policy.reset_noise(env.num_envs)
        callback.on_rollout_start()
        self._prepare_teacher(env)
        is_watched = not is_passive(callback) or type(self)._update_info_buffer is not _FastPPO._update_info_buffer
        bootstrap = TimeoutBootstrap(self._values_of, self.gamma, rollout_buffer)
        n_steps = 0
        with closing(self._collector(env, rollout_buffer, use_masking, is_watched)) as collector:
            while n_steps < n_rollout_steps:
                if self.use_sde and self.sde_sample_freq > 0 and n_steps % self.sde_sample_freq == 0:
                    self.policy.reset_noise(env.num_envs)
                last_obs: Any = self._last_obs
                transition = collector.step(last_obs, rollout_buffer.pos, is_last=n_steps + 1 == n_rollout_steps)
                action_masks, actions, clipped_actions, *_, (new_obs, rewards, dones, infos) = transition
                if is_watched:
                    obs_tensor, log_probs = (
                        arrays_to(self.device, last_obs),
                        arrays_to(self.device, transition.log_probs),
                    )
                    values = arrays_to(self.device, transition.values[:, None])
                self.num_timesteps += env.num_envs * (self.process_group.size if self.process_group else 1)
                self.seconds_acting, collector.seconds_acting = self.seconds_acting + collector.seconds_acting, 0.0
                callback.update_locals(locals())
                if not callback.on_step():
                    return False
                self._update_info_buffer(infos, dones)
                n_steps += 1
                bootstrap.add(rewards, dones, infos)
                self._add_to(rollout_buffer, transition)
                self._last_obs, self._last_episode_starts = new_obs, dones
        bootstrap.finish()
        values = self._values_of(new_obs)
        rollout_buffer.compute_returns_and_advantage(last_values=values, dones=dones)
        callback.update_locals(locals())
        callback.on_rollout_end()
        return True

    @torch.enable_grad()  # Ctrl-C within `no_grad` can leave gradients off.
    def train(self) -> None:
        if not self.rollout_buffer.full:
            raise UsageError("train() needs a whole rollout, and there is none. learn() collects and trains.")
        self.policy.set_training_mode(True)
        self._update_learning_rate(self.policy.optimizer)
        clip_range, clip_range_vf = self._current_value(self.clip_range), self._current_value(self.clip_range_vf)
        objective = PPOLoss(clip_range, clip_range_vf, self.ent_coef, self.vf_coef, self._teacher_weight())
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
        max_kl = None if self.target_kl is None else _KL_MARGIN * self.target_kl
        take_step = MinibatchStep(gradient, optimizer_step, max_kl, self._graphs_for(forward, optimizer_step))
        epochs: list[list[torch.Tensor]] = []
        batch_size = self.batch_size or self.n_steps * self.n_envs
        is_in_pool = forward.chunking(batch_size, self.micro_batch_size).is_parallel
        with self._averaging(), without_spinning(thread_pool_size() if is_in_pool else 0):
            while len(epochs) < self.n_epochs and not take_step.has_stopped:
                epochs.append([])
                for batch in epoch_of_batches():
                    epochs[-1].append(metrics := take_step(batch))
                    if take_step.has_stopped:
                        if self.verbose:
                            print(f"Stopping in epoch {len(epochs)}, where the KL divergence is {metrics[KL]:.2f}")
                        break
                self._n_updates += 1
        self._record(epochs, objective, critic_settings)
        # Or `learn` could return a ruined model. Ranks leave an update together, and rank 0 finds this as it goes on.
        if not self.process_group and torch.stack([weight.isnan().any() for weight in optimizer_step.parameters]).any():
            raise ValueError(
                f"The update at step {self.num_timesteps:,} has made the weights NaN. Either a reward or an "
                "observation is not finite, or training has diverged: lower the learning rate."
            )

    def _averaging(self) -> AbstractContextManager[None]:
        if not self.ema_steps:
            return nullcontext()
        steps = self.rollout_buffer.returns.size * (self.process_group.size if self.process_group else 1)
        span = min(self.ema_steps, _LONGEST_AVERAGE * max(self.num_timesteps, steps))
        return averaging(self.policy.optimizer, -math.expm1(-steps / span))

    def _teacher_weight(self) -> float:
        if self.teacher is None:
            return 0.0
        return float(self._current_value(_FADING_TEACHER if self.teacher_coef is None else self.teacher_coef))

    def _prepare_teacher(self, env: VecEnv) -> None:
        """A teacher that has not watched the env up to now begins with new episodes."""
        teaching = self._teaching
        if self.teacher is None and self.teacher_coef is not None and self._current_value(self.teacher_coef):
            warnings.warn("teacher_coef does nothing without a teacher. Give that to load too.", stacklevel=1)
        if self.teacher is None or not self._teacher_weight():
            self._teaching = None
        elif not (
            teaching
            and teaching.teacher is self.teacher
            and teaching.env is env
            and teaching.observations is self._last_obs
        ):
            teaching = self._teaching = Teaching(self.teacher, self, np.random.default_rng(self.seed))
            self._last_obs, self._last_episode_starts = teaching.observations, teaching.is_new

    def _collector(self, env: VecEnv, buffer: Any, use_masking: bool, is_watched: bool) -> Collector:
        n_groups, actor = self.groups_in(env), self._actor
        if self.device.type == "cpu":
            actor = Actor()
        elif not (
            isinstance(actor, DeviceActor) and (actor.device, actor.is_overlapped) == (self.device, n_groups > 1)
        ):
            actor = self._actor = DeviceActor(self.device, is_overlapped=n_groups > 1)
        forward = fastest_forward(self.policy, self.precision)
        forward.is_overlapped = n_groups > 1
        actor.use(forward)
        if self._teaching is not None:
            return TaughtCollector(self._teaching, self._advice, actor, buffer, use_masking, self._for_env)
        if not takes_groups(env):
            return Collector(env, actor, buffer, use_masking, self._for_env)
        return GroupCollector(env, actor, buffer, use_masking, self._for_env, n_groups=n_groups, is_watched=is_watched)

    def _for_env(self, decision: Decision) -> Array:
        if math.isnan(np.add.reduce(decision.log_probs)):  # A ValueError, as from torch's own distributions.
            raise ValueError(
                f"At step {self.num_timesteps:,}, the policy's probabilities are NaN. Either an observation is not "
                "finite, or training has diverged: lower the learning rate."
            )
        actions = decision.actions
        if not isinstance(space := self.action_space, spaces.Box):
            return actions
        return self.policy.unscale_action(actions) if self.policy.squash_output else actions.clip(space.low, space.high)

    @torch.no_grad()
    def _values_of(self, observations: Any) -> torch.Tensor:
        return self.policy.predict_values(arrays_to(self.device, observations))

    def _add_to(self, buffer: Any, transition: Transition) -> None:
        masks, actions, _, log_probs, values, (_, rewards, _, _) = transition
        observations: Any = self._last_obs
        starts: Any = self._last_episode_starts
        if isinstance(buffer, DeviceRollout):
            buffer.add_results(
                observations, masks, actions, rewards=rewards, episode_starts=starts, values=values, log_probs=log_probs
            )
            return
        actions = actions.reshape(-1, 1) if isinstance(self.action_space, spaces.Discrete) else actions
        tensors = arrays_to(self.device, values[:, None]), arrays_to(self.device, log_probs)
        buffer.add(
            observations, actions, rewards, starts, *tensors, **({} if masks is None else {"action_masks": masks})
        )

    def _update_info_buffer(self, infos: list[dict[str, Any]], dones: Array | None = None) -> None:
        if (step := unread_step(infos)) is None:
            super()._update_info_buffer(infos, dones)
            return
        assert self.ep_info_buffer is not None
        assert self.ep_success_buffer is not None
        self.ep_info_buffer.extend(filter(None, step.ends.episodes))
        self.ep_success_buffer.extend(is_success for is_success in step.ends.successes if is_success is not None)

    def _graphs_for(self, forward: PolicyForward, optimizer_step: OptimizerStep) -> GraphPool | None:
        """None unless a minibatch's whole step can be replayed. `target_kl` and other ranks have a say within each."""
        buffer = self.rollout_buffer
        if self.target_kl is not None or self.process_group or not isinstance(buffer, DeviceRollout):
            return None
        n_samples = buffer.returns.size * (1 - self._current_value(self.advantage_filter))
        n_minibatches = self.n_epochs * n_samples / (self.batch_size or n_samples)
        if n_minibatches < _MINIBATCHES_WORTH_A_GRAPH or not (
            forward.graph_fingerprint() and optimizer_step.can_be_captured
        ):
            return None
        if self._update_graphs is None or self._update_graphs.device != self.device:
            self._update_graphs = GraphPool(self.device, "updating")
        # SB3's last distribution may keep an autograd graph alive. Its nodes for the weights would serve again, on the
        # stream that they were made on, which a capture cannot reach.
        for name in ("distribution", "distributions"):
            vars(self.policy.action_dist).pop(name, None)
        return self._update_graphs

    def _current_value(self, value: float | Schedule | None) -> Any:
        if value is None:
            return None
        return float(value(self._current_progress_remaining) if callable(value) else value)

    def _epochs(self) -> Callable[[], Iterator[Minibatch]]:
        buffer = self.rollout_buffer
        if not isinstance(buffer, DeviceRollout):
            refuse_custom_buffer(self)
            return partial(minibatches.from_custom_buffer, buffer, self.batch_size)
        if self.n_rollouts > 1:
            buffer.leave_to_reader()
        rollouts = [*self._earlier_rollouts, minibatches.samples_in(buffer, self._advice)][-self.n_rollouts :]
        self._rollouts_to_keep = rollouts[1:] if len(rollouts) == self.n_rollouts else rollouts
        samples = minibatches.concatenated(rollouts)
        if share := checked_filter(self._current_value(self.advantage_filter)):
            return minibatches.filtered(samples, share, self.batch_size)
        return partial(minibatches.shuffled, samples, buffer, self.batch_size)

    def _record(self, epochs: list[list[torch.Tensor]], objective: PPOLoss, critic_settings: CriticSettings) -> None:
        """What SB3 does: the last loss, the last epoch's divergence, and other means over all batches."""
        batches = torch.stack([metrics for epoch in epochs for metrics in epoch]).cpu()
        buffer = self.rollout_buffer
        values = {
            **dict(zip(METRICS, batches.mean(dim=0).tolist(), strict=False)),
            "loss": batches[-1, 0].item(),
            "approx_kl": batches[-len(epochs[-1]) :, KL].mean().item(),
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
        check_settings(self)
        # glibc returns freed memory to the system until it has seen a larger block freed, so each pass through the
        # network would fault its tensors in again. This block is never touched.
        np.empty(_LARGEST_BLOCK_KEPT, np.uint8)
        super()._setup_model()
        # Not through `rollout_buffer_class`, which is saved, and which stock SB3 must be able to load.
        if on_device := ON_DEVICE.get(type(self.rollout_buffer)):
            self.rollout_buffer.__class__ = on_device
            self.rollout_buffer.reset()
        else:
            refuse_custom_buffer(self)
        check_optimizer(self)
        if self.teacher is not None and self.env is not None:
            check_student(self)
            check_teacher(self.teacher, self.env)
        fastest_forward(self.policy, self.precision)
        keep_entities_unnormalized(self.policy, self.env)
        self._forget_rollouts()

    def _setup_learn(
        self, total_timesteps: int, callback: Any = None, reset_num_timesteps: bool = True, *args: Any, **kwargs: Any
    ) -> Any:
        if reset_num_timesteps or self._last_obs is None:
            self._forget_rollouts()
            self._teaching = None
        keep_entities_unnormalized(self.policy, self.env)  # The env may be another by now.
        if self.env is not None and isinstance(base := self.env.unwrapped, RLGymVecEnv):
            base._move_opponents(self.device)
        prepared = super()._setup_learn(total_timesteps, callback, reset_num_timesteps, *args, **kwargs)
        if self.teacher is not None:  # SB3 leaves the last call's progress until the first update.
            self._update_current_progress_remaining(self.num_timesteps, max(self._total_timesteps, 1))
        return prepared

    def _forget_rollouts(self) -> None:
        self._earlier_rollouts, self._rollouts_to_keep, self._advice = [], [], []

    def _maybe_recommend_cpu(self, mlp_class_name: str = "ActorCriticPolicy") -> None:
        """SB3's advice against a GPU is for a few rows and small batches."""

    def _excluded_save_params(self) -> list[str]:
        ours = ("process_group", "seconds_acting", "_actor", "_update_graphs", "_earlier_rollouts", "_rollouts_to_keep")
        return [*super()._excluded_save_params(), *ours, "teacher", "_teaching", "_advice"]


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
    :param n_groups: The groups of matches that take turns, so that the physics plays one while the policy decides for
        another. The default is 2 wherever that is faster, and otherwise 1. It needs an `RLGymVecEnv`.
    :param precision: The type in which the hidden layers compute: "float32", "tf32" or "bfloat16". The weights stay in
        float32. "auto" is "tf32" on a GPU that has it, and otherwise "float32".
    :param precondition: Whether Adam works along the principal axes of each weight matrix's gradients, as in the SOAP
        optimiser.
    :param advantage_filter: The share of the samples that an update leaves out, as a number or a schedule. They are
        those whose advantages are nearest to the mean.
    :param teacher: An agent or a public bot, from `load_agent`, whose choices the policy is drawn towards. It is not
        saved with the model.
    :param teacher_coef: The weight in the loss of the divergence from the teacher, as a number or a schedule. By
        default it falls from 1 to 0 over the first quarter of `learn()`.
    :param ema_steps: If it is not 0, an exponential moving average of the weights is kept over about this many steps,
        and the model's agents play with that.
    :param play_temperature: The temperature at which the model's agents sample their actions. Below 1 they explore
        less than the model does as it learns.
    """


class MaskablePPO(_FastPPO, sb3_contrib.MaskablePPO):
    """This is sb3-contrib's MaskablePPO, made fast in the same way as `PPO`. It takes the same further arguments."""

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: Any, n_rollout_steps: int, use_masking: bool = True
    ) -> bool:
        return super().collect_rollouts(env, callback, rollout_buffer, n_rollout_steps, use_masking)
