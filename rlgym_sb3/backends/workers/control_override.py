"""Puts a driver's controls between an RLGym env's action parser and its engine."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from rlgym.api import RLGym

from rlgym_sb3.backends.attributes import set_on_env
from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.game.control_delays import ENGINE_DELAY, ControlDelays
from rlgym_sb3.game.scoreboard import SCOREBOARD, scoreboard_in
from rlgym_sb3.twins.actions import CONTROLS
from rlgym_sb3.twins.kickoffs import KickoffAfterGoal
from rlgym_sb3.twins.shared_info import note_controls, record_of

ByAgent = dict[Hashable, Any]


class ControlOverride:
    """Stands where the env does in a step. The parser still gets every agent's action, as it may count on that.

    :param controls: With `holds` and `delays`, the match's rows of the buffers, in the order of the actions.
    """

    def __init__(self, env: Any, controls: Array, holds: Array, delays: Array) -> None:
        self.longest_step = 0
        self._env = env
        self._controls = controls
        self._holds = holds
        self._delays = delays
        self._delayed = ControlDelays()
        self.clear()

    def clear(self) -> None:
        """The state has been set, so no step is under way and no car has controls."""
        self._delayed.clear()
        self._chosen: ByAgent = {}
        self._end_step()

    def record(self, agents: list[Hashable]) -> bytes:
        known = {CONTROLS: self._chosen, SCOREBOARD: scoreboard_in(self._env.shared_info)}
        return record_of(self._env.state, agents, known)

    def lead_in(self, actions: ByAgent) -> None:
        ticks_left = self._parse(actions) - self._ticks_played
        if holds := [hold for hold in self._holds.tolist() if 0 < hold < ticks_left]:
            self._play(self._env.transition_engine, list(actions), min(holds))

    def step(self, actions: ByAgent) -> Any:
        """The env's own step, in which the engine plays only the ticks that are left."""
        env, ticks_left = self._env, self._parse(actions) - self._ticks_played
        parser, engine = env.action_parser, env.transition_engine
        # A subclass of RLGym, or a wrapper with its interface, has a step of its own.
        expected = None if type(env) is RLGym else {agent: np.array(action) for agent, action in actions.items()}
        given = []

        def parse(passed: ByAgent, *_: Any) -> ByAgent | None:
            given.append(passed)
            return self._parsed

        playing = _Overriding(engine, "step", lambda *_: self._play(engine, list(actions), ticks_left))
        self._install(_Overriding(parser, "parse_actions", parse), playing)
        try:
            result = env.step(actions)
        finally:
            self._install(parser, engine)
            self._end_step()
        if expected and not (len(given) == 1 and all(np.array_equal(given[0][a], expected[a]) for a in expected)):
            raise UsageError(
                f"{type(env).__name__} cannot be played with opponents or in duels, since its step does not pass the "
                "actions once and unchanged to its own action_parser. Change actions in the action parser, and return "
                "the RLGym env itself."
            )
        return result

    def _end_step(self) -> None:
        self._parsed: ByAgent | None = None
        self._ticks_played = 0
        self._events: ByAgent = {}

    def _install(self, parser: Any, engine: Any) -> None:
        set_on_env(self._env, "action_parser", parser)
        set_on_env(self._env, "transition_engine", engine)

    def _parse(self, actions: ByAgent) -> int:
        """Once for each step, as parsers have state. Returns the step's ticks."""
        if self._parsed is None:
            if isinstance(self._env, KickoffAfterGoal) and self._env.kick_off_if_due():
                self.clear()
            self._parsed = self._env.action_parser.parse_actions(actions, self._env.state, self._env.shared_info)
        ticks = len(next(iter(self._parsed.values())))
        self.longest_step = max(self.longest_step, ticks)
        return ticks

    def _play(self, engine: Any, agents: list[Hashable], ticks: int) -> Any:
        assert self._parsed is not None
        span = slice(self._ticks_played, self._ticks_played + ticks)
        shared_info = self._env.shared_info
        driven = {agent: self._controls[car].copy() for car, agent in enumerate(agents) if self._holds[car]}
        plans = {
            agent: driven[agent][None].repeat(ticks, axis=0) if agent in driven else self._parsed[agent][span]
            for agent in agents
        }
        delays = np.where(self._holds, self._delays, ENGINE_DELAY).tolist()
        state = self._delayed.step(engine, plans, delays, shared_info)
        note_controls(driven, shared_info)
        self._chosen = {agent: self._parsed[agent][-1] for agent in agents} | shared_info.get(CONTROLS, driven)
        self._ticks_played += ticks
        self._holds -= np.minimum(self._holds, ticks)
        # An engine reports the events of its own last step, and the env must see those of the whole one.
        for agent, car in state.cars.items():
            touches, victim = self._events.get(agent, (0, None))
            car.ball_touches += touches
            car.bump_victim_id = victim if car.bump_victim_id is None else car.bump_victim_id
            self._events[agent] = (car.ball_touches, car.bump_victim_id)
        return state


class _Overriding:
    """A component with one method replaced."""

    def __init__(self, component: Any, name: str, method: Callable[..., Any]) -> None:
        self._component = component
        setattr(self, name, method)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._component, name)
