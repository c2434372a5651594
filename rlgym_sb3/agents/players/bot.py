"""Makes a player a bot as well: a callable that plays in any RLGym env."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from rlgym.rocket_league.api import GameState

from rlgym_sb3 import _core
from rlgym_sb3.agents.players.action_repeat import ActionRepeat
from rlgym_sb3.agents.players.base import Player, PlayerError
from rlgym_sb3.agents.players.scoreboard import ScoreReader, score_in
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.game.records import Array, as_records, blue_first

_THE_MATCH = np.zeros(1, int)


class _DrivenCar:
    def __init__(self, player: Player, assignment: list[tuple[Hashable, bool]], rng: np.random.Generator) -> None:
        orange = sum(is_orange for _, is_orange in assignment)
        self.assignment = assignment
        self.driver = player.driver((len(assignment) - orange, orange), 1, rng)
        self.action_repeat = ActionRepeat(self.driver, 1, len(assignment))
        self.last_tick: int | None = None
        """None between episodes."""


class Bot(Player):
    """Call it as `bot(agent_id, game_state)` for each of its cars, once in every `tick_skip` ticks, for 8 controls.

    It remembers each car apart, within one match. Call `reset()` when an episode begins.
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
        records = as_records(_core.record_of(state, agents))
        assignment, tick = [(agent, bool(state.cars[agent].team_num)) for agent in agents], int(state.tick_count or 0)
        car = self._cars.get(agent_id)
        try:
            if car is None or car.assignment != assignment:
                car = self._cars[agent_id] = _DrivenCar(self, assignment, self._rng)
            if car.last_tick is None or tick < car.last_tick:
                car.action_repeat.begin(_THE_MATCH, np.array([[agent == agent_id for agent in agents]]))
                car.last_tick = tick
            if isinstance(car.driver, ScoreReader) and car.driver.reads_score:
                car.driver.tell_scores(_THE_MATCH, [score_in(shared_info)])
            # A caller that steps by more than `tick_skip` must not slow its decisions down.
            car.action_repeat.follow(_THE_MATCH, records, max(self.tick_skip, tick - car.last_tick))
            car.last_tick = tick
        except PlayerError as error:
            self.reset()
            raise UsageError(f"{self.name} {error}") from error.__cause__
        controls: Array = car.action_repeat.controls[0, agents.index(agent_id)].astype(np.float64)
        return controls
