"""The user's code for one match."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rlgym_sb3.batch.workers.masks import MaskFunction
from rlgym_sb3.batch.workers.metrics import MetricsFunction

Factory = Callable[[], Any]
RewardReducer = Callable[[Any], float]


@dataclass(frozen=True)
class Recipe:
    factory: Factory
    reward_reducer: RewardReducer | None = None
    metrics: MetricsFunction | None = None
    action_masks: MaskFunction | None = None

    def open(self) -> "Recipe":
        """Itself, so that it can stand where a `Parcel` of it does."""
        return self


def open_env(factory: Factory) -> tuple[Any, Callable[[], Any] | None]:
    """The factory's RLGym env, and its own `action_masks()` if it has one."""
    built = factory()
    # rlgym-ppo's wrapper merges the agents' flags, so it is the env inside that is stepped.
    env = getattr(built, "rlgym_env", built)
    return env, getattr(built, "action_masks", None) or getattr(env, "action_masks", None)
