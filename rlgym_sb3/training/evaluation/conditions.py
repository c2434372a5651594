"""What an evaluation's figures depend on, besides the model."""

import hashlib
import json
from collections.abc import Mapping
from numbers import Real
from typing import Any

from pydantic import BaseModel

from rlgym_sb3.agents.game_rules import GameRules
from rlgym_sb3.common.credentials import masked


class Conditions(BaseModel):
    """Two figures can be compared only under the same ones."""

    rules: GameRules | None = None
    """Those of duels, whose results depend on nothing else."""
    digests: dict[str, str] = {}
    """For episodes: one for each setting of their env."""

    @classmethod
    def of_episodes(cls, settings: Mapping[str, Any]) -> "Conditions":
        return cls(digests={name: _digest(value) for name, value in settings.items() if value})

    def changes_since(self, before: "Conditions") -> list[str]:
        if self.rules is not None and before.rules is not None:
            return self.rules.changes_since(before.rules)
        if self.rules != before.rules:
            return ["teams"]
        return [name for name in before.digests | self.digests if self.digests.get(name) != before.digests.get(name)]


def _digest(setting: Any) -> str:
    """A credential may be renewed, and the order of keys means nothing."""
    return hashlib.sha256(json.dumps(masked(_plain(setting)), sort_keys=True).encode()).hexdigest()[:16]


def _plain(value: Any) -> Any:
    """What is no plain data, such as a hook, counts by its name."""
    if isinstance(value, BaseModel):
        return {type(value).__name__: _plain(dict(value))}
    if isinstance(value, Mapping):
        return {str(key): _plain(own) for key, own in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, Real):
        return float(value)
    return value if isinstance(value, str | None) else getattr(value, "__name__", type(value).__name__)
