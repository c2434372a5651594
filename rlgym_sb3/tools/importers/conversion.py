"""Puts a foreign checkpoint and its env together as an agent."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from pydantic import BaseModel, NonNegativeInt, ValidationError
from stable_baselines3.common.policies import ActorCriticPolicy

from rlgym_sb3.agents.agent import Agent, TrainingSpec
from rlgym_sb3.agents.policy.frozen_policy import FrozenPolicy
from rlgym_sb3.agents.policy.spec import PolicySpec, require_finite
from rlgym_sb3.agents.policy.wrappers import NormalizeStage
from rlgym_sb3.agents.storage.training_state import TrainingState
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.validation import describe
from rlgym_sb3.tools.importers.networks import Perceptron
from rlgym_sb3.tools.importers.settings import Translation, translate
from rlgym_sb3.tools.importers.trainers import ForeignCheckpoint
from rlgym_sb3.training.config.algorithm_settings import PPOSettings
from rlgym_sb3.training.config.entries import Entry, validated, with_flags
from rlgym_sb3.training.config.values import Finite, Number

_CLIP_OF_OBSERVATIONS = 5.0
_NEVER_MOVING = 1e18
"""A count behind which no training changes a running mean."""


class _Welford(BaseModel):
    mean: list[Finite]
    var: list[Number]
    """The sum of the squared deviations."""
    count: NonNegativeInt

    def first(self) -> tuple[float, float]:
        """The mean and the variance, as both trainers read them."""
        return (self.mean[0], self.var[0] / (self.count - 1) or 1.0) if self.count > 1 and self.var else (0.0, 1.0)


class _Books(BaseModel):
    cumulative_timesteps: NonNegativeInt | None = None
    reward_running_stats: _Welford | None = None
    return_running_stats: _Welford | None = None
    obs_running_stats: _Welford | None = None
    wandb_config: dict[str, Any] = {}


@dataclass(frozen=True)
class Conversion:
    agent: Agent
    state: TrainingState
    translation: Translation
    gaps: list[str]
    """What the checkpoint lacks, in words."""


def convert(
    checkpoint: ForeignCheckpoint, training_spec: TrainingSpec, config: Mapping[str, Any] | None, activation: type
) -> Conversion:
    trainer, gaps, books = checkpoint.trainer, list[str](), _read_books(checkpoint)
    actor, critic = _read_networks(checkpoint, training_spec, gaps)
    moments, rates = _read_optimizers(checkpoint, actor, critic, gaps)
    translation = translate(trainer, books.wandb_config if config is None else config, rates)
    validated(PPOSettings, Entry("the trainer's settings", with_flags({"n_timesteps": 1}, translation.settings)), {})
    if books.cumulative_timesteps is None:
        gaps.append(
            f"There is no {trainer.books[0].lstrip('./')}, so the steps count from 0. If the trainer "
            "standardised its observations, the agent cannot play without that file."
        )
    steps, statistics = books.cumulative_timesteps or 0, dict[str, Any]()
    returns = books.return_running_stats or books.reward_running_stats
    if returns is not None and returns.count > 1:
        statistics |= _statistics("returns", (), returns, max(steps, returns.count))
    if returns is not None:
        translation.know("normalize.norm_reward", returns.count > 1)
    elif translation.settings["normalize.norm_reward"]:
        gaps.append(
            f"There is no {trainer.books[-1].lstrip('./')}, so the scale of the returns is measured afresh, and may "
            "not be the critic's: train with --warm-up-critic at first."
        )
    translation.settings["policy_kwargs.optimizer_kwargs"] = {"eps": 1e-8}  # SB3's is 1e-5.
    stages, inputs = [], {}
    if books.obs_running_stats is not None:
        # rlgym-ppo scales every feature by the statistics of the first, and that is what the policy has learned on.
        statistics |= _statistics("observations.", (actor.sizes[0],), books.obs_running_stats, _NEVER_MOVING)
        inputs = {f"0.{field}.": statistics[f"{field}.observations."] for field in ("mean", "var")}
        stages.append(NormalizeStage(keys=[""], clip=_CLIP_OF_OBSERVATIONS, epsilon=1e-12))
    kwargs = {"net_arch": {"pi": actor.sizes[1:-1], "vf": critic.sizes[1:-1]}, "activation_fn": activation}
    design = PolicySpec(ActorCriticPolicy, kwargs, *training_spec.spaces)
    policy = FrozenPolicy(design, design.build(actor.weights | critic.weights), stages, inputs, samples=True)
    state = TrainingState(trainer.name, translation.settings, statistics, moments)
    return Conversion(Agent(checkpoint.folder.name, policy, training_spec, "PPO", steps), state, translation, gaps)


def _read_books(checkpoint: ForeignCheckpoint) -> _Books:
    try:
        return _Books.model_validate(checkpoint.books())
    except ValidationError as error:
        raise UsageError(f"the JSON of {checkpoint.folder} is damaged: {describe(error, _Books)}") from None


def _read_networks(
    checkpoint: ForeignCheckpoint, training_spec: TrainingSpec, gaps: list[str]
) -> tuple[Perceptron, Perceptron]:
    trainer = checkpoint.trainer
    actor = Perceptron.of(checkpoint.tensors(trainer.actor) or {}, "actor", checkpoint.folder / trainer.actor)
    _check_fit(actor, training_spec)
    if (saved := checkpoint.tensors(trainer.critic)) is None:
        gaps.append(f"There is no {trainer.critic}, so the critic is new: train with --warm-up-critic at first.")
        critic = _new_critic(actor)
    else:
        critic = Perceptron.of(saved, "critic", checkpoint.folder / trainer.critic)
        if (critic.sizes[0], critic.sizes[-1]) != (actor.sizes[0], 1):
            raise UsageError(f"{trainer.critic} has layers of {critic.sizes}, so it is not the critic of this actor")
    require_finite(actor.weights | critic.weights, f"the training of {checkpoint.folder} has diverged")
    return actor, critic


def _read_optimizers(
    checkpoint: ForeignCheckpoint, actor: Perceptron, critic: Perceptron, gaps: list[str]
) -> tuple[dict[str, torch.Tensor], dict[str, float]]:
    """Adam's moments, and the learning rates by our names."""
    trainer, moments, rates = checkpoint.trainer, dict[str, torch.Tensor](), {}
    for network, weights, name, key in (
        (actor, trainer.actor, trainer.actor_optimizer, "learning_rate"),
        (critic, trainer.critic, trainer.critic_optimizer, "critic_learning_rate"),
    ):
        saved = checkpoint.tensors(name) if (checkpoint.folder / weights).exists() else None
        moments |= (own := network.moments(saved))
        if not own:
            gaps.append(f"{name} is missing or is not Adam's, so that optimiser starts afresh.")
        if saved and saved.get("param_groups"):
            rates[key] = float(saved["param_groups"][0]["lr"])
            if not rates[key]:
                gaps.append(f"{weights} was frozen with a learning rate of 0, and gets a usual one.")
    return moments, rates


def _check_fit(actor: Perceptron, training_spec: TrainingSpec) -> None:
    (observations, actions), inputs, outputs = training_spec.spaces, actor.sizes[0], actor.sizes[-1]
    advice = "Give the env that it was trained on."
    if isinstance(actions, spaces.Box):
        raise UsageError(
            "this env's actions are continuous. Those trainers' continuous actors have a spread that depends on the "
            "state and a mean behind a tanh, and SB3's PPO has no such policy."
        )
    if observations.shape is None or len(observations.shape) > 1 or observations.shape[0] != inputs:
        raise UsageError(f"the actor takes {inputs} features, and the env's observations are {observations}. {advice}")
    if not isinstance(actions, spaces.Discrete | spaces.MultiDiscrete) or spaces.flatdim(actions) != outputs:
        raise UsageError(f"the actor has {outputs} outputs, and the env's actions are {actions}. {advice}")


def _new_critic(actor: Perceptron) -> Perceptron:
    """It begins with the actor's hidden layers, and values every state at 0."""
    hidden = {name.replace("policy", "value"): own.clone() for name, own in actor.weights.items() if "policy" in name}
    head = {"value_net.weight": torch.zeros(1, actor.sizes[-2]), "value_net.bias": torch.zeros(1)}
    return Perceptron(hidden | head, [*actor.sizes[:-1], 1])


def _statistics(key: str, shape: tuple[int, ...], running: _Welford, count: float) -> dict[str, Any]:
    mean, var = running.first()
    return {
        f"mean.{key}": np.full(shape, mean),
        f"var.{key}": np.full(shape, var),
        f"count.{key}": np.array(float(count)),
    }
