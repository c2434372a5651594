"""Puts a foreign checkpoint and its env together as an agent, with that trainer's settings as ours."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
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
from rlgym_sb3.tools.importers.checkpoint import RLGYM_LEARN, ForeignCheckpoint, ForeignTrainer, Perceptron
from rlgym_sb3.training.config.algorithm_settings import PPOSettings
from rlgym_sb3.training.config.entries import Entry, validated, with_flags
from rlgym_sb3.training.config.values import Finite, Number

# Ours, with rlgym-ppo's name and rlgym-learn's.
_EQUIVALENTS = {
    "rollout_steps": ("ts_per_iteration", "timesteps_per_iteration"),
    "batch_size": ("ppo_batch_size", "batch_size"),
    "micro_batch_size": ("ppo_minibatch_size",),
    "n_epochs": ("ppo_epochs", "n_epochs"),
    "ent_coef": ("ppo_ent_coef", "ent_coef"),
    "clip_range": ("ppo_clip_range", "clip_range"),
    "gamma": ("gae_gamma", "gamma"),
    "gae_lambda": ("gae_lambda", "lmbda"),
    "learning_rate": ("policy_lr", "actor_lr"),
    "critic_learning_rate": ("critic_lr",),
    "normalize.norm_reward": ("standardize_returns",),
    "normalize_advantage": ("advantage_normalization",),
}
# What both trainers default to, but for the epochs, of which rlgym-ppo has 10.
_ASSUMED = {
    **{"rollout_steps": 50_000, "batch_size": 50_000, "n_rollouts": 2, "n_epochs": 1, "ent_coef": 0.005},
    **{"clip_range": 0.2, "gamma": 0.99, "gae_lambda": 0.95, "learning_rate": 3e-4, "critic_learning_rate": 3e-4},
    "normalize.norm_reward": True,
}
# Both limit the gradient of each network by itself, and do not weight the critic's loss.
_BUILT_IN = {"vf_coef": 1.0, "max_grad_norm": 0.5, "critic_max_grad_norm": 0.5}
_SEEN_IN_THE_CHECKPOINT = ("standardize_obs", "policy_layer_sizes", "critic_layer_sizes")
_CLIP_OF_OBSERVATIONS = 5.0
_NEVER_MOVING = 1e18
"""A count behind which no training changes a running mean."""


@dataclass
class Translation:
    settings: dict[str, Any] = field(default_factory=dict)
    assumed: list[str] = field(default_factory=list)
    """Those of `settings` that the checkpoint does not tell."""
    without_equivalent: dict[str, Any] = field(default_factory=dict)

    def know(self, key: str, value: Any) -> None:
        self.settings[key], self.assumed = value, [other for other in self.assumed if other != key]


def translate(trainer: ForeignTrainer, config: Mapping[str, Any], of_optimizers: Mapping[str, Any]) -> Translation:
    """:param of_optimizers: The learning rates that were last used, by our names. They win over the config's."""
    if len(controllers := config.get("agent_controllers_config") or ()) > 1:
        raise UsageError(
            f"the config has several agent controllers ({', '.join(controllers)}): keep this agent's alone"
        )
    theirs = dict(_leaves(config))
    known = {ours: theirs.pop(name) for ours, names in _EQUIVALENTS.items() for name in names if name in theirs}
    known = {key: value for key, value in (known | dict(of_optimizers)).items() if value is not None}
    known = {key: value for key, value in known.items() if value or not key.endswith("learning_rate")}
    given = _ASSUMED | known
    try:
        if buffer := theirs.pop("exp_buffer_size", None) or theirs.pop("max_size", None):
            known["n_rollouts"] = max(1, round(buffer / given["rollout_steps"]))
        if (pieces := theirs.pop("n_minibatches", 1)) > 1:
            known["micro_batch_size"] = -(-given["batch_size"] // pieces)
    except (TypeError, ArithmeticError) as error:
        raise UsageError(
            f"the sizes of the config's buffer, rollout and batch must be numbers above 0: {error}"
        ) from None
    assumed = _ASSUMED | ({"normalize_advantage": True} if trainer is RLGYM_LEARN else {})
    return Translation(
        {"normalize_advantage": False} | assumed | known | _BUILT_IN,
        [key for key in assumed if key not in known],
        {key: value for key, value in theirs.items() if key not in _SEEN_IN_THE_CHECKPOINT},
    )


def _leaves(config: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """rlgym-learn nests its settings, and the names that matter here occur once."""
    for key, value in config.items():
        if key == "serde_types" or not isinstance(value, Mapping):
            yield key, value
        else:
            yield from _leaves(value)


class _Welford(BaseModel):
    mean: list[Finite]
    var: list[Number]
    """The sum of the squared deviations."""
    count: NonNegativeInt

    def first(self) -> tuple[float, float]:
        """The mean and the variance, as both trainers read them."""
        return (self.mean[0], self.var[0] / (self.count - 1) or 1.0) if self.count > 1 and self.var else (0.0, 1.0)


class _Bookkeeping(BaseModel):
    cumulative_timesteps: NonNegativeInt | None = None
    reward_running_stats: _Welford | None = None
    return_running_stats: _Welford | None = None
    obs_running_stats: _Welford | None = None
    wandb_config: dict[str, Any] = {}


@dataclass(frozen=True)
class ImportedAgent:
    agent: Agent
    state: TrainingState
    translation: Translation
    gaps: list[str]
    """What the checkpoint lacks, in words."""


def convert(
    checkpoint: ForeignCheckpoint, training_spec: TrainingSpec, config: Mapping[str, Any] | None, activation: type
) -> ImportedAgent:
    trainer, gaps = checkpoint.trainer, list[str]()
    try:
        saved = _Bookkeeping.model_validate(checkpoint.bookkeeping())
    except ValidationError as error:
        raise UsageError(f"the JSON of {checkpoint.folder} is damaged: {describe(error, _Bookkeeping)}") from None
    actor, critic = _read_networks(checkpoint, training_spec, gaps)
    moments, rates = _read_optimizers(checkpoint, actor, critic, gaps)
    translation = translate(trainer, saved.wandb_config if config is None else config, rates)
    validated(PPOSettings, Entry("the trainer's settings", with_flags({"n_timesteps": 1}, translation.settings)), {})
    if saved.cumulative_timesteps is None:
        gaps.append(
            f"There is no {trainer.json_files[0].lstrip('./')}, so the steps count from 0. If the trainer "
            "standardised its observations, the agent cannot play without that file."
        )
    steps, statistics = saved.cumulative_timesteps or 0, dict[str, Any]()
    returns = saved.return_running_stats or saved.reward_running_stats
    if returns is not None and returns.count > 1:
        statistics |= _statistics("returns", (), returns, max(steps, returns.count))
    if returns is not None:
        translation.know("normalize.norm_reward", returns.count > 1)
    elif translation.settings["normalize.norm_reward"]:
        gaps.append(
            f"There is no {trainer.json_files[-1].lstrip('./')}, so the scale of the returns is measured afresh, and "
            "may not be the critic's: train with --warm-up-critic at first."
        )
    translation.settings["policy_kwargs.optimizer_kwargs"] = {"eps": 1e-8}  # SB3's is 1e-5.
    stages, inputs = [], {}
    if saved.obs_running_stats is not None:
        # rlgym-ppo scales every feature by the statistics of the first, and that is what the policy has learned on.
        statistics |= _statistics("observations.", (actor.sizes[0],), saved.obs_running_stats, _NEVER_MOVING)
        inputs = {f"0.{field}.": statistics[f"{field}.observations."] for field in ("mean", "var")}
        stages.append(NormalizeStage(keys=[""], clip=_CLIP_OF_OBSERVATIONS, epsilon=1e-12))
    kwargs = {"net_arch": {"pi": actor.sizes[1:-1], "vf": critic.sizes[1:-1]}, "activation_fn": activation}
    design = PolicySpec(ActorCriticPolicy, kwargs, *training_spec.spaces)
    policy = FrozenPolicy(design, design.build(actor.weights | critic.weights), stages, inputs, samples=True)
    state = TrainingState(trainer.name, translation.settings, statistics, moments)
    return ImportedAgent(Agent(checkpoint.folder.name, policy, training_spec, "PPO", steps), state, translation, gaps)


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
        moments |= (found := network.moments(saved))
        if not found:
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
    hidden = {
        name.replace("policy", "value"): array.clone() for name, array in actor.weights.items() if "policy" in name
    }
    head = {"value_net.weight": torch.zeros(1, actor.sizes[-2]), "value_net.bias": torch.zeros(1)}
    return Perceptron(hidden | head, [*actor.sizes[:-1], 1])


def _statistics(key: str, shape: tuple[int, ...], running: _Welford, count: float) -> dict[str, Any]:
    mean, var = running.first()
    return {
        f"mean.{key}": np.full(shape, mean),
        f"var.{key}": np.full(shape, var),
        f"count.{key}": np.array(float(count)),
    }
