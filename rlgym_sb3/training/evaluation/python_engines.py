"""Arenas whose physics runs in Python: RLGym's engine, and an env's own."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from rlgym.rocket_league.sim import RocketSimEngine

from rlgym_sb3 import _core
from rlgym_sb3.agents.game_rules import GameRules
from rlgym_sb3.backends.workers.env_spec import EnvSpec
from rlgym_sb3.backends.workers.match import RLGymMatch
from rlgym_sb3.common.errors import MatchError, UsageError, with_traceback
from rlgym_sb3.common.random_state import callers_streams_kept, streams_of
from rlgym_sb3.game.control_delays import ControlDelays
from rlgym_sb3.game.records import Array, agents_of, blue_first, shape_of
from rlgym_sb3.game.team_sizes import TeamSize, name_of

_MOST_ENVS = 16
_MOST_RESETS_FOR_A_TEAM_SIZE = 10_000


class RLGymEngines:
    """Stands where `_core.Arenas` does, with one of RLGym's engines for each arena."""

    def __init__(self, shape: TeamSize, count: int, rules: GameRules) -> None:
        self._agents = agents_of(*shape)
        self._engines: dict[int, Any] = defaultdict(lambda: RocketSimEngine(rules.rlbot_delay))
        self._delayed: dict[int, ControlDelays] = defaultdict(ControlDelays)

    def place(self, number: int, record: bytes, seed: int) -> None:
        """RLGym's engine takes no seed."""
        self._engines[number].set_state(_core.game_state_of(record, self._agents), {})
        self._delayed[number].clear()

    def advance(self, ticks: Array, controls: Array, delays: Array) -> Array:
        records = bytearray()
        for number in np.flatnonzero(ticks).tolist():
            plans = _for_each_tick(self._agents, controls[number], ticks[number])
            state = self._delayed[number].step(self._engines[number], plans, delays[number].tolist(), {})
            records += _core.record_of(state, self._agents)
        return np.frombuffer(records, np.uint8)

    def close(self) -> None:
        self._engines.clear()


class EnvEngines:
    """Copies of a user's env. Only it knows its pitch, so it deals the starts and says what a goal is."""

    def __init__(self, shape: TeamSize, n_duels: int, env_spec: EnvSpec) -> None:
        self.count, self._shape, self._env_spec = min(n_duels, _MOST_ENVS), shape, env_spec
        self._envs: dict[int, Any] = {}
        self._agents: dict[int, list[Hashable]] = {}
        self._streams: dict[int, _core.Streams] = {}
        self._delayed: dict[int, ControlDelays] = {}

    def begin(self, number: int, rng: np.random.Generator) -> Array:
        self._streams[number], self._delayed[number] = streams_of(int(rng.integers(2**63))), ControlDelays()
        with callers_streams_kept(), self._users_code(number):
            if number not in self._envs:
                self._envs[number] = RLGymMatch(number, self._env_spec).env
            env = self._envs[number]
            for _ in range(_MOST_RESETS_FOR_A_TEAM_SIZE):
                env.reset()
                if shape_of(env.state) == self._shape:
                    self._agents[number] = blue_first(env.state)
                    return np.frombuffer(_core.record_of(env.state, self._agents[number]), np.uint8)
        raise UsageError(f"duels need {name_of(self._shape)} in the env's own engine, and no reset of it gave that")

    def advance(self, ticks: Array, controls: Array, delays: Array) -> tuple[Array, Array]:
        records, goals = bytearray(), []
        with callers_streams_kept():
            for number in np.flatnonzero(ticks).tolist():
                env, agents = self._envs[number], self._agents[number]
                with self._users_code(number):
                    plans, engine = _for_each_tick(agents, controls[number], ticks[number]), env.transition_engine
                    state = self._delayed[number].step(engine, plans, delays[number].tolist(), env.shared_info)
                    records += _core.record_of(state, agents)
                    goals.append(bool(state.goal_scored))
        return np.frombuffer(records, np.uint8).reshape(len(goals), -1), np.array(goals)

    def close(self) -> None:
        for env in self._envs.values():
            env.close()

    @contextmanager
    def _users_code(self, number: int) -> Iterator[None]:
        try:
            with self._streams[number]:
                yield
        except (MatchError, UsageError):
            raise
        except Exception as error:
            raise MatchError(number, f"in a duel, the env raised {with_traceback(error)}") from error


def _for_each_tick(agents: Sequence[Hashable], controls: Array, ticks: int) -> dict[Hashable, Array]:
    return dict(zip(agents, controls[:, None].repeat(ticks, axis=1), strict=True))
