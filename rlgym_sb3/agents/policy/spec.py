"""Builds an SB3 policy from its design and weights, without its algorithm."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import sb3_contrib
import stable_baselines3
import torch
from gymnasium import spaces
from sb3_contrib.ars.policies import ARSPolicy
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common import torch_layers
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy

from rlgym_sb3.agents.policy.networks import EXTENDED_POLICIES
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.random_state import callers_streams_kept

Weights = Mapping[str, torch.Tensor]


def _stock_classes() -> dict[str, type]:
    classes: dict[str, type] = {}
    for package in (stable_baselines3, sb3_contrib):
        for algo in package.__all__:
            aliases = getattr(getattr(package, algo), "policy_aliases", {})
            classes.update({f"{algo}.{alias}": policy for alias, policy in aliases.items()})
    for module in (torch.nn.modules.activation, torch_layers):
        own = {name: value for name, value in vars(module).items() if isinstance(value, type)}
        classes.update({name: value for name, value in own.items() if value.__module__ == module.__name__})
    classes |= {f"rlgym_sb3.{policy.__name__}": policy for policy in EXTENDED_POLICIES.values()}
    return classes | {"Identity": torch.nn.Identity}


STOCK_CLASSES = _stock_classes()
"""Policies, activations and extractors. With any arguments they only build layers, so a stranger may name them."""


def require_finite(weights: Weights, problem: str) -> None:
    """A policy of discrete actions would take the first one for ever, without a word."""
    if name := next((name for name, own in weights.items() if not own.isfinite().all()), None):
        raise UsageError(f"{problem}: {name} is not finite")


@dataclass(frozen=True)
class PolicySpec:
    policy_class: type[BasePolicy]
    kwargs: dict[str, Any]
    observation_space: spaces.Space[Any]
    """After the wrappers."""
    action_space: spaces.Space[Any]

    @classmethod
    def of(cls, model: Mapping[str, Any]) -> "PolicySpec":
        """From a model's attributes, which are also what its zip file holds."""
        kwargs = cls.without_optimizer(model["policy_kwargs"])
        if model.get("use_sde"):
            kwargs["use_sde"] = True
        return cls(model["policy_class"], kwargs, model["observation_space"], model["action_space"])

    @staticmethod
    def without_optimizer(kwargs: Mapping[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in kwargs.items() if not key.startswith("optimizer_")}

    @property
    def is_masked(self) -> bool:
        return issubclass(self.policy_class, MaskableActorCriticPolicy)

    @property
    def is_trained_on_samples(self) -> bool:
        """An on-policy algorithm makes its sampled play good, where its likeliest action may get it stuck."""
        is_on_policy = issubclass(self.policy_class, ActorCriticPolicy | MaskableActorCriticPolicy)
        return is_on_policy and not self.kwargs.get("use_sde")

    def build(self, weights: Weights) -> BasePolicy:
        """On the CPU, which is quicker than a GPU for a few cars."""
        kwargs, has_optimizer = dict(self.kwargs), not issubclass(self.policy_class, ARSPolicy)
        schedules = [lambda _: 0.0] if has_optimizer else []
        if has_optimizer and self.policy_class in STOCK_CLASSES.values():
            kwargs["optimizer_class"] = lambda *_, **__: None  # The first real one takes a second to import.
            if issubclass(self.policy_class, ActorCriticPolicy | MaskableActorCriticPolicy):
                kwargs["ortho_init"] = False  # It is slow for wide layers, and the weights are replaced.
        with callers_streams_kept(), torch.random.fork_rng(devices=[]):
            policy = self.policy_class(self.observation_space, self.action_space, *schedules, **kwargs)
        policy.load_state_dict(weights)
        policy.set_training_mode(False)
        return policy.requires_grad_(False)
