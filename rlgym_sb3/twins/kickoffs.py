"""The RLGym env of a task whose episodes go on after a goal."""

import copy
from collections.abc import Hashable
from typing import Any

from rlgym.api import RLGym, StateMutator
from rlgym.rocket_league.api import GameState

from rlgym_sb3.twins.following import note_set_state


class KickoffAfterGoal(RLGym):  # type: ignore[misc]
    """As in a native match, the step after a goal begins from a kickoff. No stock component can do that mid-episode.

    :param kickoff: Places the ball and the cars.
    """

    def __init__(self, kickoff: StateMutator, **components: Any) -> None:
        super().__init__(**components)
        self._kickoff = kickoff
        self._is_kickoff_due = False

    def reset(self) -> Any:
        self._is_kickoff_due = False
        return super().reset()

    def set_state(self, desired_state: GameState) -> Any:
        self._is_kickoff_due = False
        return super().set_state(desired_state)

    def step(self, actions: dict[Hashable, Any]) -> Any:
        if self._is_kickoff_due:
            self._kick_off()
        result = super().step(actions)
        self._is_kickoff_due = bool(self.state.goal_scored)
        return result

    def _kick_off(self) -> None:
        state = self.transition_engine.create_base_state()
        state.tick_count, state.config = self.state.tick_count, self.state.config
        state.cars = copy.copy(self.state.cars)
        self._kickoff.apply(state, {})  # A start clears the hooks' memory in the shared info that it is given.
        note_set_state(self.transition_engine.set_state(state, self.shared_info), self.shared_info)
