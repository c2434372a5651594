"""Those trainers' settings as ours."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.tools.importers.trainers import RLGYM_LEARN, ForeignTrainer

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


@dataclass
class Translation:
    settings: dict[str, Any] = field(default_factory=dict)
    assumed: list[str] = field(default_factory=list)
    """Those of `settings` that the checkpoint does not tell."""
    without_equivalent: dict[str, Any] = field(default_factory=dict)

    def know(self, key: str, value: Any) -> None:
        self.settings[key], self.assumed = value, [own for own in self.assumed if own != key]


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
