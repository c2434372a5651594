"""The user's code for one match."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rlgym_sb3.backends.workers.values import MaskFunction, MetricsFunction
from rlgym_sb3.game.factories import Factory

RewardReducer = Callable[[Any], float]


@dataclass(frozen=True)
class EnvSpec:
    """The factory of a match, with the functions that `RLGymVecEnv` was given to run beside it."""

    factory: Factory
    reward_reducer: RewardReducer | None = None
    metrics: MetricsFunction | None = None
    action_masks: MaskFunction | None = None
