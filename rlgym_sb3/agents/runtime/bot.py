"""Plays an exported agent in RLBot v5. rlgym-rlbot keeps the connection, and the timing that RLGym imitates."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from rlbot import flat
from rlgym_rlbot.rlgym_bot import RLGymBot, RLGymBotConfig, StepOffset

from rlgym_sb3.agents.runtime.agent import ExportedAgent
from rlgym_sb3.agents.runtime.packets import Packets
from rlgym_sb3.common.errors import UsageError

_TICKS_OF_A_BREAK = 120
_IDLE_TICKS = 8


class _Notices:
    """In place of `RLGymBot`'s observation builder and parser, as the agent has its own. It hears of each reset."""

    is_new = True

    def reset(self, *_: Any) -> None:
        self.is_new = True

    def build_obs(self, *_: Any) -> dict[int, None]:
        return defaultdict(lambda: None)


class ExportedBot(RLGymBot):  # type: ignore[misc]
    def __init__(self, folder: Path) -> None:
        self.exported_agent, self._notices = ExportedAgent(folder), _Notices()
        self._ticks_planned, self._touches = 0, dict[int, int]()
        self._last_frame_in_play: int | None = None
        self._complaint = ""
        design = self.exported_agent.design
        config = RLGymBotConfig(StepOffset(-1 if design["rlbot_delay"] else 0))
        super().__init__(self._notices, self._notices, default_agent_id=design["agent_id"], config=config)

    def initialize(self) -> None:
        self.latest_game_state = Packets(self.field_info, self.exported_agent.design["physics"] == "rust")

    def get_hardcoded_action(self, game_state: Packets, packet: flat.GamePacket, ticks_left: int) -> Any:
        """`RLGymBot` resets only in a countdown that follows a goal, or after a hard-coded action.

        One idle tick therefore opens an episode in overtime too, and in a match that was under way.
        """
        last, self._last_frame_in_play = self._last_frame_in_play, packet.match_info.frame_num
        is_after_a_break = last is None or not 0 <= self._last_frame_in_play - last <= _TICKS_OF_A_BREAK
        if not is_after_a_break:
            return None
        game_state.forget_motion()
        return None if packet.match_info.match_phase == flat.MatchPhase.Countdown else flat.ControllerState()

    def get_action(self, obs: None, game_state: Packets, packet: flat.GamePacket) -> list[flat.ControllerState]:
        if self._notices.is_new:
            self._notices.is_new, self._ticks_planned, self._touches = False, 0, {}
            self.exported_agent.reset()
        state, self._touches = game_state.game_state(self._ticks_planned, self._touches), game_state.touches()
        try:
            agent = game_state.agents().get(self.player_id)
            plan = (
                self.exported_agent.decide(agent, state, game_state.score(), game_state.controls()).clip(-1, 1).tolist()
                if agent
                else [[0] * 8] * _IDLE_TICKS
            )
        except UsageError as error:
            if str(error) != self._complaint:
                self._complaint = str(error)
                self.logger.error("%s", error)
            plan = [[0] * 8] * _IDLE_TICKS
        self._ticks_planned += len(plan)
        # As in RLGym's engine, any button that is not 0 is pressed.
        return [flat.ControllerState(*controls[:5], *map(bool, controls[5:])) for controls in plan]
