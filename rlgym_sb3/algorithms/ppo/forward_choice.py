"""Chooses the passes for a policy."""

import warnings
from typing import Any

import torch
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.policies import ActorCriticPolicy

from rlgym_sb3.algorithms.ppo.chunked_forward import ChunkedForward
from rlgym_sb3.algorithms.ppo.dense import is_hooked
from rlgym_sb3.algorithms.ppo.forward import DirectForward, PolicyForward, Precision, has_bfloat16
from rlgym_sb3.common.errors import UsageError

_BYPASSED_METHODS = ("forward", "evaluate_actions", "_get_action_dist_from_latent", "extract_features")


def passes_through(policy: Any, precision: Precision) -> PolicyForward:
    """The fastest that give what the policy's own methods would."""
    stock = MaskableActorCriticPolicy if isinstance(policy, MaskableActorCriticPolicy) else ActorCriticPolicy
    own = [name for name in _BYPASSED_METHODS if _function_of(policy, name) is not getattr(stock, name)]
    if own or is_hooked(policy):
        if precision != "float32":
            cause = f"its own {own[0]}()" if own else "a hook"
            raise UsageError(f"precision must be float32 for {type(policy).__name__}, which has {cause}")
        return PolicyForward(policy)
    if precision == "bfloat16" and not has_bfloat16(policy.device):
        warnings.warn(f"This {policy.device.type} has no bfloat16 arithmetic, so float32 is used.", stacklevel=2)
        precision = "float32"
    return (ChunkedForward if ChunkedForward.suit(policy) else DirectForward)(policy, getattr(torch, precision))


def _function_of(owner: object, name: str) -> Any:
    return getattr(getattr(owner, name), "__func__", None)
