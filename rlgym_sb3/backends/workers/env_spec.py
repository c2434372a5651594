"""The user's code for one match."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rlgym_sb3.backends.workers.values import MaskFunction, MetricsFunction
from rlgym_sb3.game.factories import Factory

RewardReducer = Callable[[Any], float]


@dataclass(frozen=True)
class EnvSpec:
    factory: Factory
    reward_reducer: RewardReducer | None = None
    metrics: MetricsFunction | None = None
    action_masks: MaskFunction | None = None

    def open(self) -> "EnvSpec":
        """Itself, so that it can stand where a `CloudpickleWrapper` of it does."""
        return self
