"""Names for the parts of an RLGym env, which have none of their own."""

from typing import Any

from rlgym_sb3.twins.rewards import RewardTwin
from rlgym_sb3.twins.starts import StartTwin


def label_of(part: Any) -> str:
    return part.label if isinstance(part, RewardTwin | StartTwin) else type(part).__name__
