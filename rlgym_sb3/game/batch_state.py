"""What a hook is given: RLGym's `GameState` for many matches at once."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from rlgym.rocket_league.common_values import GOAL_THRESHOLD, TICKS_PER_SECOND

from rlgym_sb3.game.bodies import HALF_TURN, Bodies, Cars, stored_in, turned
from rlgym_sb3.game.hook_memory import Memory
from rlgym_sb3.game.records import Array, fields_of
from rlgym_sb3.game.scoreboard import MOST_TICKS
from rlgym_sb3.game.state_fields import Derived, StateView, Stored, read_only


@dataclass
class Scene:
    """What a state has beside its records."""

    agents: Sequence[Hashable]
    matches: Array
    rng: np.random.Generator
    shared_memory: Memory
    which: Array | None = None
    """The indices of `matches` in each memory, unless they are all of them."""
    hook_memory: Memory | None = None
    """That of the hook that is running."""
    done_flags: tuple[Array, Array] | None = None


class GameConfigs(StateView):
    """RLGym's `GameConfig`. Each field is (matches,)."""

    gravity = Stored("A multiple of the game's.")
    boost_consumption = Stored("A multiple of the game's.")
    dodge_deadzone = Stored("The stick input above which a second jump is a flip.")


class Mirrored(StateView):
    """The state as each car's team sees it: every car attacks positive y, so one formula serves both teams."""

    _state: "BatchState"

    @Derived
    def ball(self) -> Bodies:
        """The ball as each car sees it. The leading axes are (matches, cars)."""
        ball = self._state.ball
        return Bodies(turned(lambda name: getattr(ball, name)[:, None], self._signs), is_writable=False)

    @Derived
    def cars(self) -> Cars:
        """Each car as it sees itself. The leading axes are (matches, cars)."""
        return Cars(turned(self._state.cars._source, self._signs), is_writable=False)

    @Derived
    def others(self) -> Cars:
        """Each car's team-mates and then its opponents. The leading axes are (matches, cars, cars - 1)."""
        cars, teams = self._state.cars, self._state.cars.team_num[0]
        rank = (teams[:, None] != teams) - np.eye(len(teams))
        order = np.argsort(rank, axis=1, kind="stable")[:, 1:]
        return Cars(turned(lambda name: getattr(cars, name)[:, order], self._signs[:, None]), is_writable=False)

    @Derived
    def boost_pad_timers(self) -> Array:
        """(matches, cars, 34)"""
        timers = self._state.boost_pad_timers[:, None]
        return np.where(self._signs[:, :1] < 0, timers[..., ::-1], timers)

    @Derived
    def score(self) -> Array:
        """(matches, cars, 2) the goals of each car's team, and then those of its opponents."""
        score = self._state.score[:, None]
        return np.where(self._signs[:, :1] < 0, score[..., ::-1], score)

    @Derived
    def _signs(self) -> Array:
        return np.where(self._state.cars.team_num[0, :, None], HALF_TURN, np.float32(1))


class BatchState(StateView):
    """Matches of one team shape, with RLGym's field names. Blue's cars come before orange's.

    It is read-only, except in a start hook. Its arrays are never reused, so a hook may keep them.
    """

    _records: Array
    _previous_records: Array | None
    _fields: Array
    _scene: Scene

    def __init__(self, records: Array, previous: Array | None, scene: Scene, is_writable: bool = False) -> None:
        fields = fields_of(records, len(scene.agents))
        if not is_writable:
            read_only(fields)
        private = {"_records": records, "_previous_records": previous, "_fields": fields, "_scene": scene}
        super().__init__(stored_in(fields), is_writable, **private)

    tick_count = Stored("(matches,) ticks since the episode began, at 120 a second.")
    boost_pad_timers = Stored("(matches, 34) seconds until each pad is back, in the order of `BOOST_LOCATIONS`.")
    score = Stored("(matches, 2) blue's goals and orange's.")
    is_overtime = Stored("(matches,) whether the game is in overtime, where the next goal wins.")

    @Derived
    def seconds_left(self) -> Array:
        """(matches,) the game's clock, which is 0 in overtime. A start hook may assign it as a whole."""
        return np.asarray(self._source("ticks_left") / TICKS_PER_SECOND, np.float32)

    @Derived
    def ball(self) -> Bodies:
        """The leading axis is (matches,)."""
        return Bodies(self._source, self._is_writable)

    @Derived
    def cars(self) -> Cars:
        """The leading axes are (matches, cars)."""
        return Cars(stored_in(self._fields["cars"]), self._is_writable)

    @Derived
    def config(self) -> GameConfigs:
        """The gravity, boost consumption and dodge deadzone."""
        return GameConfigs(self._source, self._is_writable)

    @Derived
    def goal_scored(self) -> Array:
        """(matches,) whether the ball is in a goal. The next step begins from a kickoff, or a new episode."""
        return np.asarray(np.abs(self.ball.position[:, 1]) > GOAL_THRESHOLD)

    @Derived
    def scoring_team(self) -> Array:
        """(matches,) 0 if blue has scored, 1 if orange has, and otherwise -1."""
        return np.where(self.goal_scored, self.ball.position[:, 1] < 0, -1)

    @Derived
    def inverted_ball(self) -> Bodies:
        """The ball as orange sees it."""
        return Bodies(turned(self._source, HALF_TURN), is_writable=False)

    @Derived
    def inverted_boost_pad_timers(self) -> Array:
        """(matches, 34) as orange sees them."""
        return self.boost_pad_timers[:, ::-1]

    @Derived
    def mirrored(self) -> Mirrored:
        """The state as each car's team sees it."""
        # Another view of the records, as a cycle would leave them for the garbage collector.
        return Mirrored(self._source, is_writable=False, _state=BatchState(self._records, None, self._scene))

    @Derived
    def previous(self) -> "BatchState":
        """The state one step earlier. At an episode's first observation it is the same state."""
        if self._previous_records is None:
            raise ValueError("this state has no previous one. To look further back, use memory().")
        return BatchState(self._previous_records, None, self._scene)

    @property
    def is_terminated(self) -> Array:
        """(matches, cars) whether this step terminates the episode. Only reward hooks and metrics have it."""
        return self._done_flags()[0]

    @property
    def is_truncated(self) -> Array:
        """(matches, cars) whether this step truncates the episode. Only reward hooks and metrics have it."""
        return self._done_flags()[1]

    @property
    def matches(self) -> Array:
        """(matches,) the number of each match in the env."""
        return self._scene.matches

    @property
    def agents(self) -> Sequence[Hashable]:
        """The id of each car."""
        return self._scene.agents

    @property
    def rng(self) -> np.random.Generator:
        """A NumPy generator that follows the env's seed."""
        return self._scene.rng

    def memory(self, name: str, initial: Any = 0.0, *, per_car: bool = True, shared: bool = False) -> Array:
        """An array to write into, which lasts for an episode and holds `initial` at the start of each.

        It is (matches, cars), or (matches,) without `per_car`, followed by the shape of `initial`. Plain numbers are
        stored as floats. It is this hook's own, unless it is `shared` with all hooks that use this name.
        """
        scene = self._scene
        memory = scene.shared_memory if shared else scene.hook_memory
        if memory is None:
            raise ValueError("memory() can be called only while the hook runs")
        return memory.lend(name, initial, (len(scene.agents),) if per_car else (), scene.which)

    def _set_seconds_left(self, seconds: Any) -> None:
        ticks = np.round(np.asarray(seconds, float) * TICKS_PER_SECOND)
        if not ((ticks >= 0) & (ticks <= MOST_TICKS)).all():
            raise ValueError(f"seconds_left must be from 0 to {MOST_TICKS // TICKS_PER_SECOND:,}")
        self._source("ticks_left")[...] = ticks

    def _done_flags(self) -> tuple[Array, Array]:
        if self._scene.done_flags is None or self._previous_records is None:
            raise ValueError("only the current state of a reward hook or a metric knows whether the episode is over")
        return self._scene.done_flags

    def _only(self, index: int) -> "BatchState":
        """A copy of one of the matches."""
        scene, one, previous = self._scene, [index], self._previous_records
        alone = replace(
            scene,
            matches=scene.matches[one],
            which=np.array(one) if scene.which is None else scene.which[one],
            done_flags=scene.done_flags and (scene.done_flags[0][one], scene.done_flags[1][one]),
        )
        return BatchState(self._records[one], None if previous is None else previous[one], alone, self._is_writable)
