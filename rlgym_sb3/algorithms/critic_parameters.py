"""Tells the critic's parameters from the actor's, in a policy that holds both."""

from typing import Any

import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.utils import obs_as_tensor
from torch import Tensor

from rlgym_sb3.backends.spaces import mask_size

_OF_THE_CRITIC = ("value_net.", "mlp_extractor.value_net.", "vf_features_extractor.", "lstm_critic.", "critic.")
"""How the names of its parameters begin, in SB3's policies. What it shares with the actor has an earlier name."""


def critic_parameters(model: Any) -> set[Tensor]:
    """Those that the values depend on, and the actions do not, in an on-policy model that has seen its env."""
    policy = model.policy
    named = {
        parameter
        for name, parameter in policy.named_parameters()
        if name.replace("_orig_mod.", "").startswith(_OF_THE_CRITIC)  # torch.compile adds that to the names.
    }
    # A user's layers can have any names, so one step shows where the gradients go.
    space = model.action_space
    dtype = torch.int64 if isinstance(space, spaces.Discrete) else torch.float32  # As SB3's updates give them.
    actions = torch.zeros(model.n_envs, *space.shape, dtype=dtype, device=model.device)
    inputs: list[Any] = [obs_as_tensor(model._last_obs, model.device), actions]
    if isinstance(policy, RecurrentActorCriticPolicy):
        inputs += [model._last_lstm_states, torch.ones(model.n_envs, device=model.device)]
    elif isinstance(policy, MaskableActorCriticPolicy):
        inputs.append(torch.ones(model.n_envs, mask_size(space), device=model.device))
    was_training = policy.training
    policy.set_training_mode(False)
    with torch.enable_grad():
        values, log_probs, _ = policy.evaluate_actions(*inputs)
    policy.set_training_mode(was_training)
    return (named | _parameters_behind(values)) - _parameters_behind(log_probs)


def _parameters_behind(outputs: Tensor) -> set[Tensor]:
    seen: set[Any] = set()
    waiting = [outputs.grad_fn]
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return {node.variable for node in seen if hasattr(node, "variable")}
