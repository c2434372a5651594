"""Lets the critic catch up with new rewards before the actor is trained on its advantages."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from rlgym_sb3.algorithms.critic_parameters import critic_parameters


@contextmanager
def actor_frozen(model: Any, is_frozen: bool) -> Iterator[None]:
    """If `is_frozen`, an update within this block changes only the critic."""
    if not is_frozen:
        yield
        return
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
