"""A user's own bot as a player."""

import copy
import inspect
import reprlib
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np
from rlgym.rocket_league.api import GameState

from rlgym_sb3 import _core
from rlgym_sb3.agents.players.base import USUAL_TICK_SKIP, Driver, Player, PlayerError, users_code
from rlgym_sb3.agents.players.random_isolation import RandomIsolation
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.validation import is_whole
from rlgym_sb3.game.control_delays import ENGINE_DELAY
from rlgym_sb3.game.records import Array, agents_of
from rlgym_sb3.game.team_sizes import TeamSize
from rlgym_sb3.tasks.task import LONGEST_TICK_SKIP

BotFunction = Callable[[Hashable, GameState], Any]


class PythonBot(Player):
    """Each match gets a deep copy of the bot. A class is called without arguments first."""

    def __init__(self, bot: Any) -> None:
        named = bot.func if isinstance(bot, partial) else bot
        self.name = getattr(named, "__name__", type(named).__name__)
        is_class = inspect.isclass(bot)
        try:
            with users_code():
                self._bot: BotFunction = bot() if is_class else bot
        except PlayerError as error:
            raise UsageError(f"{self.name} {error}") from error.__cause__
        skip = getattr(self._bot, "tick_skip", USUAL_TICK_SKIP)
        if not is_whole(skip) or not 1 <= skip <= LONGEST_TICK_SKIP:
            raise UsageError(f"the tick_skip of {self.name} must be from 1 to {LONGEST_TICK_SKIP}, not {skip!r:.100}")
        delay: Any = getattr(self._bot, "action_delay", None)
        if delay is not None and not (is_whole(delay) and 0 <= delay <= skip):
            raise UsageError(f"the action_delay of {self.name} must be from 0 to {skip}, not {delay!r:.100}")
        self._tick_skip, self._action_delay = int(skip), ENGINE_DELAY if delay is None else int(delay)

    def driver(self, shape: TeamSize, n_matches: int, rng: np.random.Generator) -> Driver:
        return RandomIsolation(partial(self._driver_of_copies, shape, n_matches), rng)

    def _driver_of_copies(self, shape: TeamSize, n_matches: int) -> Driver:
        try:
            copies = [copy.deepcopy(self._bot) for _ in range(n_matches)]
        except Exception as error:
            raise PlayerError(f"cannot be copied for each match: {error}. Give it a __deepcopy__.") from error
        return _PythonDriver(copies, agents_of(*shape), self._tick_skip, self._action_delay)


class _PythonDriver(Driver):
    def __init__(self, bots: list[BotFunction], agents: tuple[str, ...], tick_skip: int, action_delay: int) -> None:
        self._bots = bots
        self._agents = agents
        self.tick_skip = tick_skip
        self.action_delay = action_delay

    def begin(self, matches: Array) -> None:
        for match in matches.tolist():
            if reset := getattr(self._bots[match], "reset", None):
                with users_code(match):
                    reset()

    def decide(self, matches: Array, records: Array, cars: Array) -> Array:
        controls = []
        for match, record, flags in zip(matches.tolist(), records, cars.tolist(), strict=True):
            state = _core.game_state_of(record.tobytes(), self._agents)
            for agent in (agent for agent, is_driven in zip(self._agents, flags, strict=True) if is_driven):
                with users_code(match):
                    given = self._bots[match](agent, state)
                controls.append(_checked(given, agent, match))
        # The game clamps the axes, and takes any button that is not 0 as pressed.
        return np.array(controls, float).clip(-1, 1)


def _checked(given: Any, agent: str, match: int) -> Array:
    try:
        controls = np.array(given)
    except ValueError:  # parts of different shapes
        controls = np.empty(0)
    if controls.dtype.kind not in "fiub" or controls.shape not in ((8,), (1, 8)) or not np.isfinite(controls).all():
        raise PlayerError(
            f"returned {reprlib.repr(given)} for {agent!r}. A bot returns 8 finite numbers: "
            "throttle, steer, pitch, yaw, roll, jump, boost and handbrake.",
            match,
        )
    return controls.reshape(8)
