"""Gives each car a delay of its own in an RLGym engine, which has one `rlbot_delay` for all of them."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from rlgym_sb3.game.records import Array

ENGINE_DELAY = -1
"""In place of a number of ticks: as late as the engine makes every car."""


def config_of(engine: Any) -> dict[str, Any]:
    """RLGym's base class has the property, and an engine need not implement it."""
    with suppress(AttributeError, NotImplementedError):
        return config if isinstance(config := engine.config, dict) else {}
    return {}


def has_rlbot_delay(engine: Any) -> bool:
    """An engine that does not say is taken to be like RLGym's."""
    return bool(config_of(engine).get("rlbot_delay", True))


class ControlDelays:
    """Holds the controls that the cars of one match have chosen, and that have yet to reach the engine."""

    def __init__(self) -> None:
        self._queues: dict[Hashable, Array] = {}

    def clear(self) -> None:
        """The state has been set, which leaves every car without controls."""
        self._queues.clear()

    def step(self, engine: Any, plans: Mapping[Hashable, Array], delays: list[int], shared_info: dict[str, Any]) -> Any:
        """Steps the engine, and returns its state.

        :param plans: What each car chooses on each tick, as (ticks, 8).
        :param delays: Each car's, in the same order.
        """
        config = config_of(engine)
        lag = int(config.get("rlbot_delay", True))
        delays = [lag if delay == ENGINE_DELAY else delay for delay in delays]
        # For a car that is quicker than the engine, the engine's tick of delay moves into the other cars' queues.
        is_suspended = min(delays, default=lag) < lag and "rlbot_delay" in config
        actions = {
            agent: self.delayed(agent, plan, delay if is_suspended else delay - lag)
            for (agent, plan), delay in zip(plans.items(), delays, strict=True)
        }
        if not is_suspended:
            return engine.step(actions, shared_info)
        engine.config = config | {"rlbot_delay": False}
        try:
            return engine.step(actions, shared_info)
        finally:
            engine.config = config | {"rlbot_delay": True}

    def delayed(self, car: Hashable, plan: Array, delay: int) -> Array:
        """The controls that act on the ticks on which `car` chooses `plan`."""
        if delay <= 0:
            return plan
        if len(queue := self._queues.get(car, ())) != delay:
            queue = np.zeros((delay, 8), np.float32)
        joined = np.concatenate([queue, plan])
        self._queues[car] = joined[len(plan) :]
        return joined[: len(plan)]
