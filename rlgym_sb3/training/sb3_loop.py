"""The body of SB3's `learn()`, cut into its phases, so that a loop of ours can act between them."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from rlgym_sb3.algorithms.critic_parameters import critic_parameters
from rlgym_sb3.training.config.algorithm_settings import A2CSettings, AlgorithmSettings, OffPolicySettings


def prepare_to_learn(model: BaseAlgorithm, end: int, callbacks: Sequence[BaseCallback]) -> BaseCallback:
    """Reset the env, and join the callbacks into one. `end` is the step count at which the training will end."""
    _, callback = model._setup_learn(end - model.num_timesteps, list(callbacks), reset_num_timesteps=False)
    model._update_current_progress_remaining(model.num_timesteps, end)
    return callback


def start_callback(callback: BaseCallback, log_interval: int | None = None) -> None:
    """Tell a callback that the training starts, with the `locals` and `globals` that it would find under `learn()`."""
    model = callback.model
    variables = {
        "self": model,
        "total_timesteps": model._total_timesteps,
        "callback": callback,
        "log_interval": log_interval,
        "tb_log_name": type(model).__name__,
        "reset_num_timesteps": False,
        "progress_bar": False,
        "iteration": 0,
    }
    base = OnPolicyAlgorithm if isinstance(model, OnPolicyAlgorithm) else OffPolicyAlgorithm
    callback.on_training_start(variables, vars(sys.modules[base.__module__]))


def log_interval_of(settings: AlgorithmSettings, rows: int) -> int | None:
    if settings.log_interval is not None:
        return settings.log_interval or None
    if isinstance(settings, OffPolicySettings):
        return 4 * rows
    return 100 if isinstance(settings, A2CSettings) else 1


def collect_rollout(model: Any, callback: BaseCallback, log_interval: int | None = None) -> bool:
    """Return False if a callback has stopped the training."""
    if isinstance(model, OnPolicyAlgorithm):
        assert model.env is not None
        return model.collect_rollouts(model.env, callback, model.rollout_buffer, model.n_steps)
    arguments = (model.train_freq, model.replay_buffer, model.action_noise, model.learning_starts, log_interval)
    rollout = model.collect_rollouts(model.env, callback, *arguments)
    return bool(rollout.continue_training)


def log_rollout(model: Any, iteration: int, log_interval: int | None) -> None:
    """An off-policy algorithm has logged already, as it counts episodes and not rollouts."""
    if isinstance(model, OnPolicyAlgorithm) and log_interval and iteration % log_interval == 0:
        model.dump_logs(iteration)


def update_model(model: Any, rollout_start: int, end: int, critic_warm_up_end: int) -> None:
    """Learn from the rollout that began at the step count `rollout_start`."""
    with _actor_frozen(model) if rollout_start < critic_warm_up_end else nullcontext():
        if isinstance(model, OnPolicyAlgorithm):
            model._update_current_progress_remaining(model.num_timesteps, end)
            model.train()
        elif model.num_timesteps > model.learning_starts:
            gradient_steps = model.gradient_steps if model.gradient_steps >= 0 else model.num_timesteps - rollout_start
            if gradient_steps > 0:
                model.train(batch_size=model.batch_size, gradient_steps=gradient_steps)


@contextmanager
def _actor_frozen(model: Any) -> Iterator[None]:
    """An update within this block changes only the critic, which so catches up with new rewards."""
    actor = _actor_of(model)
    copies = [tensor.detach().clone() for tensor in actor]

    def drop_gradients(*_: Any) -> None:
        for tensor in actor:
            tensor.grad = None

    try:
        with getattr(model.policy, "actor", model.policy).optimizer.register_step_pre_hook(drop_gradients):
            yield
    finally:
        # TRPO moves its actor without an optimiser, and batch normalisation moves its statistics.
        with torch.no_grad():
            for tensor, copy in zip(actor, copies, strict=True):
                tensor.copy_(copy)


def _actor_of(model: Any) -> list[torch.Tensor]:
    """Its weights and buffers. What the actor shares with the critic is the actor's."""
    policy = model.policy
    if isinstance(model, OffPolicyAlgorithm):
        return list(policy.actor.state_dict(keep_vars=True).values())
    critic = critic_parameters(model)
    modules = [module for module in policy.modules() if (weights := set(module.parameters())) and weights <= critic]
    free = critic | {buffer for module in modules for buffer in module.buffers()}
    return [tensor for tensor in policy.state_dict(keep_vars=True).values() if tensor not in free]
