"""Makes a player a bot as well: a callable that plays in any RLGym env."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from rlgym.rocket_league.api import GameState

from rlgym_sb3.agents.players.action_repeat import ActionRepeat
from rlgym_sb3.agents.players.base import Player, PlayerError
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.game.control_delays import ControlDelays
from rlgym_sb3.game.records import Array, as_records, blue_first
from rlgym_sb3.twins.shared_info import record_of

_THE_MATCH = np.zeros(1, int)


class _DrivenCar:
    def __init__(self, player: "Bot", assignment: list[tuple[Hashable, bool]], rng: np.random.Generator) -> None:
        orange = sum(is_orange for _, is_orange in assignment)
        self.assignment = assignment
        driver = player.driver((len(assignment) - orange, orange), 1, rng)
        self._action_repeat = ActionRepeat(driver, 1, len(assignment))
        self._delays = ControlDelays()
        self._tick_skip = player.tick_skip
        self.last_tick: int | None = None
        """None between episodes."""

    def controls(self, car: int, records: Array, tick: int) -> Array:
        """Those to give the engine until the next call."""
        action_repeat = self._action_repeat
        if self.last_tick is None or tick < self.last_tick:
            action_repeat.begin(_THE_MATCH, np.arange(len(self.assignment))[None] == car)
            self._delays.clear()
            self.last_tick = tick
        # A caller that steps by more than `tick_skip` must not slow its decisions down.
        ticks_passed_over = max(0, tick - self.last_tick - self._tick_skip)
        self._delayed(car, min(ticks_passed_over, action_repeat.action_delay))
        action_repeat.follow(_THE_MATCH, records, self._tick_skip + ticks_passed_over)
        self.last_tick = tick
        controls: Array = self._delayed(car, self._tick_skip)[0].astype(np.float64)
        return controls

    def _delayed(self, car: int, ticks: int) -> Array:
        plan = self._action_repeat.controls[0, car, None].repeat(max(0, ticks), axis=0)
        return self._delays.delayed(car, plan, self._action_repeat.action_delay - 1)


class Bot(Player):
    """Call it as `bot(agent_id, game_state)` for each of its cars, once in every `tick_skip` ticks, for 8 controls.

    It remembers each car apart, within one match. Call `reset()` when an episode begins. It takes the env's
    engine to add one tick of delay, as RLGym's does, and holds its controls back for any more that it was trained with.
    """

    def __init__(self, name: str, tick_skip: int, seed: int | None) -> None:
        self.name = name
        self.tick_skip = tick_skip
        self._rng = np.random.default_rng(seed)
        self._cars: dict[Hashable, _DrivenCar] = {}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    def reset(self) -> None:
        for car in self._cars.values():
            car.last_tick = None

    def __call__(self, agent_id: Hashable, state: GameState, shared_info: Mapping[str, Any] | None = None) -> Array:
        """:param shared_info: The env's, for the score and the clock. Without it, each episode is a new game."""
        if agent_id not in state.cars:
            raise UsageError(f"{self.name} was asked to drive {agent_id!r}, and the cars are {list(state.cars)}")
        agents = blue_first(state)
        records = as_records(record_of(state, agents, shared_info))
        assignment, tick = [(agent, bool(state.cars[agent].team_num)) for agent in agents], int(state.tick_count or 0)
        car = self._cars.get(agent_id)
        try:
            if car is None or car.assignment != assignment:
                car = self._cars[agent_id] = _DrivenCar(self, assignment, self._rng)
            return car.controls(agents.index(agent_id), records, tick)
        except PlayerError as error:
            self.reset()
            raise UsageError(f"{self.name} {error}") from error.__cause__
