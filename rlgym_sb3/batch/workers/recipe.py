"""The user's code for one match."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from rlgym_sb3.batch.workers.gym_wrapper import unwrapped
from rlgym_sb3.batch.workers.masks import MaskFunction
from rlgym_sb3.batch.workers.metrics import MetricsFunction

Factory = Callable[..., Any]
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


def call_factory(factory: Factory, match_number: int = 0) -> Any:
    """A factory gets its match's number if it has a parameter `match_number` to which no `partial` gives a value."""
    is_given = isinstance(factory, partial) and "match_number" in factory.keywords
    return factory(match_number=match_number) if takes_match_number(factory) and not is_given else factory()


def takes_match_number(factory: Factory) -> bool:
    try:
        return "match_number" in inspect.signature(factory).parameters
    except ValueError:  # as for a class that is written in C
        return False


def open_env(factory: Factory, match_number: int = 0) -> tuple[Any, Callable[[], Any] | None]:
    """The factory's RLGym env, and its own `action_masks()` if it has one."""
    built = call_factory(factory, match_number)
    env = unwrapped(built)
    return env, getattr(built, "action_masks", None) or getattr(env, "action_masks", None)
