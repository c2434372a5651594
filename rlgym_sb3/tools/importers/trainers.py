"""Where each trainer keeps what, and how its files are read."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch

from rlgym_sb3.common.errors import UsageError


class ForeignTrainer(NamedTuple):
    """The paths are within a checkpoint's folder."""

    name: str
    actor: str
    critic: str
    actor_optimizer: str
    critic_optimizer: str
    books: tuple[str, ...]
    """The JSON files."""


RLGYM_PPO = ForeignTrainer(
    "rlgym-ppo",
    *("PPO_POLICY.pt", "PPO_VALUE_NET.pt", "PPO_POLICY_OPTIMIZER.pt", "PPO_VALUE_NET_OPTIMIZER.pt"),
    ("BOOK_KEEPING_VARS.json",),
)
RLGYM_LEARN = ForeignTrainer(
    "rlgym-learn",
    *("actor.pt", "critic.pt", "actor_optimizer.pt", "critic_optimizer.pt"),
    ("../ppo_agent.json", "../experience_buffer/trajectory_processor.json"),
)
_DEEPEST = 5


@dataclass(frozen=True)
class ForeignCheckpoint:
    trainer: ForeignTrainer
    folder: Path
    """The one with the weights."""

    @classmethod
    def find(cls, path: Path) -> "ForeignCheckpoint":
        """`path` is a checkpoint, one of its files, or the folder of one run, whose latest is taken."""
        if not path.exists():
            raise UsageError(f"{path} does not exist")
        folder = (path if path.is_dir() else path.parent).resolve()
        for depth in range(_DEEPEST if path.is_dir() else 1):
            actors = ((own, folder.glob(f"{'*/' * depth}{own.actor}")) for own in (RLGYM_PPO, RLGYM_LEARN))
            found = [cls(trainer, file.parent) for trainer, files in actors for file in files]
            runs = sorted({str(own._numbered.parent) for own in found})
            if len(runs) > 1 or (len(found) > 1 and not all(own._numbered.name.isdecimal() for own in found)):
                choices = runs if len(runs) > 1 else sorted(str(own._numbered) for own in found)
                raise UsageError(f"{path} holds several runs or checkpoints. Name one: {', '.join(choices[:10])}")
            if found:
                return max(found, key=lambda own: (len(own._numbered.name), own._numbered.name))
        raise UsageError(f"{path} has no {RLGYM_PPO.actor} of rlgym-ppo, and no {RLGYM_LEARN.actor} of rlgym-learn")

    @property
    def _numbered(self) -> Path:
        """Both trainers name a checkpoint's folder with a number that rises."""
        return self.folder.parent if self.folder.name == "ppo_learner" else self.folder

    def tensors(self, name: str) -> Mapping[str, Any] | None:
        """None if the file is not there. This runs no code."""
        if not (file := self.folder / name).exists():
            return None
        try:
            content = torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:
            reason = "it holds objects, and not only tensors" if "weights_only" in str(error) else f"{error!s:.200}"
            raise UsageError(f"{file} is damaged, or is no state_dict: {reason or type(error).__name__}") from None
        if not isinstance(content, Mapping):
            raise UsageError(f"{file} is no state_dict")
        return content

    def books(self) -> dict[str, Any]:
        files = (self.folder / name for name in self.trainer.books)
        return {key: value for file in files if file.exists() for key, value in read_json(file).items()}


def read_json(file: Path) -> dict[str, Any]:
    try:
        content = json.loads(file.read_bytes())
    except OSError as error:
        raise UsageError(f"{file}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{file.resolve()} is not valid JSON: {error}") from None
    if not isinstance(content, dict):
        raise UsageError(f"{file.resolve()} must hold a JSON object")
    return content
