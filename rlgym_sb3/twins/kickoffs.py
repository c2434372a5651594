"""The RLGym env of a task whose episodes go on after a goal."""

import copy
from collections.abc import Hashable
from typing import Any

from rlgym.api import RLGym, StateMutator
from rlgym.rocket_league.api import GameState

from rlgym_sb3.game.scoreboard import SCOREBOARD
from rlgym_sb3.twins.following import note_set_state
from rlgym_sb3.twins.scoreboard import Scoreboard


class KickoffAfterGoal(RLGym):  # type: ignore[misc]
    """As in a native match, a kickoff follows a goal and opens overtime. No stock component can do that mid-episode.

    :param kickoff: Places the ball and the cars.
    """

    shared_info: dict[str, Any]

    def __init__(self, kickoff: StateMutator, **components: Any) -> None:
        super().__init__(**components)
        self._kickoff = kickoff
        self._is_kickoff_due = False

    def reset(self) -> Any:
        self._is_kickoff_due = False
        return super().reset()

    def set_state(self, desired_state: GameState) -> Any:
        self._is_kickoff_due = False
        if not isinstance(self.shared_info.get(SCOREBOARD), Scoreboard):
            return super().set_state(desired_state)
        # RLGym would have the provider begin a new game, as at a reset, and a native match keeps its score.
        state = self.transition_engine.set_state(desired_state, self.shared_info)
        self.shared_info = self.shared_info_provider.set_state(self.agents, state, self.shared_info)
        return self.obs_builder.build_obs(self.agents, state, self.shared_info)

    def step(self, actions: dict[Hashable, Any]) -> Any:
        self.kick_off_if_due()
        result = super().step(actions)
        board = self.shared_info.get(SCOREBOARD)
        self._is_kickoff_due = board.go_to_kickoff if isinstance(board, Scoreboard) else bool(self.state.goal_scored)
        return result

    def kick_off_if_due(self) -> bool:
        """Returns whether it was."""
        if not self._is_kickoff_due:
            return False
        self._is_kickoff_due = False
        if isinstance(board := self.shared_info.get(SCOREBOARD), Scoreboard):
            board.kick_off()
        state = self.transition_engine.create_base_state()
        state.tick_count, state.config = self.state.tick_count, self.state.config
        state.cars = copy.copy(self.state.cars)
        self._kickoff.apply(state, {})  # A start clears the hooks' memory in the shared info that it is given.
        note_set_state(self.transition_engine.set_state(state, self.shared_info), self.shared_info)
        return True
