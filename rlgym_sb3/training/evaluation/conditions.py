"""What an evaluation's figures depend on, besides the model."""

import hashlib
import json
from collections.abc import Mapping
from numbers import Real
from typing import Any

from pydantic import BaseModel
from stable_baselines3.common.vec_env import VecEnv

from rlgym_sb3.agents.game_rules import GameRules
from rlgym_sb3.common.credentials import masked
from rlgym_sb3.envs.rlgym_vec_env import RLGymVecEnv


class Conditions(BaseModel):
    """Two figures can be compared only under the same ones."""

    rules: GameRules | None = None
    """Those of duels, whose results depend on nothing else."""
    digests: dict[str, str] = {}
    """For episodes: one for each setting of their env."""

    @classmethod
    def of_episodes(cls, settings: Mapping[str, Any]) -> "Conditions":
        in_use = {name: value for name, value in settings.items() if value or name == "action_delay"}
        return cls(digests={name: _digest(value) for name, value in in_use.items()})

    def changes_since(self, before: "Conditions") -> list[str]:
        if self.rules is not None and before.rules is not None:
            return self.rules.changes_since(before.rules)
        if self.rules != before.rules:
            return ["teams"]
        return [name for name in before.digests | self.digests if self.digests.get(name) != before.digests.get(name)]


def settings_of(env: VecEnv) -> dict[str, Any]:
    """What the env itself tells of how it plays and pays."""
    inner = env.unwrapped
    if not isinstance(inner, RLGymVecEnv):
        spec = env.get_attr("spec", 0)[0] if env.has_attr("spec") else None
        return {"env": spec and [spec.id, spec.kwargs, spec.max_episode_steps]}
    if (task := inner._origin.task) is not None:
        return dict(task)
    # Shares are divided by their sum each time that they are set.
    starts = {label: round(share, 9) for label, share in inner.start_weights().items()}
    return {"rewards": inner.reward_weights(), "starts": starts}


def _digest(setting: Any) -> str:
    """A credential may be renewed, and the order of keys means nothing."""
    return hashlib.sha256(json.dumps(masked(_plain(setting)), sort_keys=True).encode()).hexdigest()[:16]


def _plain(value: Any) -> Any:
    """What is no plain data, such as a hook, counts by its name."""
    if isinstance(value, BaseModel):
        return {type(value).__name__: _plain(dict(value))}
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, Real):
        return float(value)
    return value if isinstance(value, str | None) else getattr(value, "__name__", type(value).__name__)
