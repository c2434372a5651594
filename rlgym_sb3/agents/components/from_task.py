"""The components of an agent that observes and acts as a task does: Rust and hooks, on all matches at once."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rlgym_sb3 import _core
from rlgym_sb3.agents.components.base import ComponentRunner, Components, Spaces, cannot_play
from rlgym_sb3.agents.players.base import PlayerError
from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.game.batch_state import BatchState, Scene
from rlgym_sb3.game.hook_memory import Memory
from rlgym_sb3.game.hooks import HookError, RunningHook
from rlgym_sb3.game.records import agents_of, fields_of, record_type
from rlgym_sb3.game.reflection import SIDEWAYS, reflected_records, sees_reflection
from rlgym_sb3.game.scoreboard import SCOREBOARD_FIELDS, ticks_in
from rlgym_sb3.game.state_fields import read_only
from rlgym_sb3.game.team_sizes import TeamSize
from rlgym_sb3.tasks.actions import Action
from rlgym_sb3.tasks.observations import Compact, Default, Hook, Observation, Scoreboard, reflects_all, with_reflection

_SIGNS = np.stack([np.ones_like(SIDEWAYS), SIDEWAYS])
"""Multiply the controls of a car that sees the pitch as it is, and of one that sees its reflection."""


@dataclass(frozen=True)
class TaskComponents(Components):
    spaces: Spaces
    observation: Sequence[Observation]
    """As a task works them out, or as an agent has stored them."""
    action: Action
    delay_ticks: int = 0
    """The part of the action delay that the engine does not add. It is less than the tick skip."""
    game_seconds: float | None = None
    """What it sees on the clock as an episode begins, where no timed game is played. None is five minutes."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "observation", with_reflection(self.observation, False))

    @property
    def runs_users_code(self) -> bool:
        return any(isinstance(part, Hook) for part in self.observation)

    @property
    def may_read_clock(self) -> bool:
        return any(isinstance(part, Hook | Scoreboard) for part in self.observation)

    @property
    def may_read_controls(self) -> bool:
        return not all(isinstance(part, Compact | Default) for part in self.observation)

    @property
    def is_symmetric(self) -> bool:
        return any(part.reflects_actions for part in self.observation)

    def in_play(self, shape: TeamSize, n_matches: int, rng: np.random.Generator) -> ComponentRunner:
        return _InPlay(self, shape, n_matches, rng)


class _InPlay(ComponentRunner):
    def __init__(self, components: TaskComponents, shape: TeamSize, n_matches: int, rng: np.random.Generator) -> None:
        self._shape = shape
        self._rng = rng
        self._expected = components.spaces.observation.shape
        self._parser = json.dumps(components.action.for_core())
        self._reflects_all = reflects_all(components.observation)
        self._parts = [
            RunningHook(hook._replace(is_symmetric=self._reflects_all), n_matches)
            if (hook := part.hook(part.label()))
            else json.dumps(part.for_core())
            for part in components.observation
        ]
        self._hooks = [part for part in self._parts if isinstance(part, RunningHook)]
        self._shared_memory = Memory(n_matches)
        self._previous = np.zeros((n_matches, record_type(sum(shape)).itemsize), np.uint8)
        self._is_new = np.ones(n_matches, bool)
        self._is_symmetric = components.is_symmetric
        self._reads_clock = components.may_read_clock
        self._reads_controls = components.may_read_controls
        self._is_reflected = np.zeros((n_matches, sum(shape)), bool)
        self._delay_ticks, self._game_seconds = components.delay_ticks, components.game_seconds
        self._chosen = np.zeros((n_matches, sum(shape), 8), np.float32)

    def begin(self, matches: Array) -> None:
        self._is_new[matches], self._chosen[matches] = True, 0
        self._shared_memory.forget(matches)
        for hook in self._hooks:
            hook.forget(matches)

    def observe(self, matches: Array, records: Array, cars: Array) -> Array:
        records, state = records.copy(), None
        if self._reads_controls:
            controls = fields_of(records, cars.shape[1])["cars"]["controls"]
            np.copyto(controls, self._chosen.take(matches, axis=0), where=cars[..., None])
        if self._reads_clock:
            previous = self._follow_game(matches, records)
            state = self._batch_state(matches, records, previous) if self._hooks else None
        if self._is_symmetric:
            self._is_reflected[matches] = sees_reflection(records, cars.shape[1])
        features = []
        for part in self._parts:
            if isinstance(part, str):
                features.append(self._built_in(part, records, cars))
            elif state is not None:
                try:
                    features.append(part.observe(state, None)[cars])
                except HookError as error:
                    raise PlayerError(f"failed: {error}", error.match) from error.__cause__
        observations = np.concatenate(features, axis=1, dtype=np.float32)
        if (found := observations.shape[1:]) != self._expected:
            raise cannot_play(self._shape, f"has shape {found}, and should have shape {self._expected}", matches[0])
        return observations

    def masks(self, matches: Array, records: Array, cars: Array) -> Array:
        return _core.masks_of(self._parser, records, cars)

    def parse(self, matches: Array, cars: Array, actions: Array) -> Array:
        rows = np.ascontiguousarray(actions.reshape(len(actions), -1), np.float32)
        controls = _core.controls_of(self._parser, rows)
        index, car = cars.nonzero()
        driven = matches[index], car
        if self._is_symmetric:
            controls *= _SIGNS.take(self._is_reflected[driven], axis=0)
        plans = np.empty((len(controls), self._delay_ticks + 1, 8), np.float32)
        if self._delay_ticks:
            plans[:, :-1] = self._chosen[driven][:, None]
        plans[:, -1] = self._chosen[driven] = controls
        return plans

    def _follow_game(self, matches: Array, records: Array) -> Array:
        """Writes in the score and the clock, which the source may not know. Returns the last decision's records."""
        states = fields_of(records, sum(self._shape))
        if self._game_seconds is not None:
            states["ticks_left"][self._is_new[matches] & ~states["is_timed"]] = ticks_in(self._game_seconds)
        previous = np.where(self._is_new[matches, None], records, self._previous[matches])
        # A goal can come and go between two of its decisions, and then only the source has counted it.
        known_score = states["score"].copy()
        _core.count_scores(previous, records)
        np.maximum(states["score"], known_score, out=states["score"])
        self._previous[matches], self._is_new[matches] = records, False
        return previous

    def _built_in(self, part: str, records: Array, cars: Array) -> Array:
        features, n_cars = _core.observations_of(part, records, cars), sum(self._shape)
        if self._reflects_all and (across := cars & sees_reflection(records, n_cars)).any():
            features[across[cars]] = _core.observations_of(part, reflected_records(records, n_cars), across)
        return features

    def _batch_state(self, matches: Array, records: Array, previous: Array) -> BatchState:
        scene = Scene(agents_of(*self._shape), read_only(matches.copy()), self._rng, self._shared_memory, matches)
        # A hook must not take the jump to a kickoff for motion.
        now, earlier = (fields_of(array, sum(self._shape)) for array in (records, previous))
        was_due = earlier["is_kickoff_due"] | BatchState(previous, None, scene).goal_scored
        was_due |= (now["score"] != earlier["score"]).any(axis=1) | (now["is_overtime"] != earlier["is_overtime"])
        if was_due.any():
            has_jumped = was_due & ~now["is_kickoff_due"] & ~BatchState(records, None, scene).goal_scored
            kept = {name: earlier[name].copy() for name in ("tick_count", *SCOREBOARD_FIELDS)}
            previous[has_jumped] = records[has_jumped]
            earlier["cars"]["controls"][has_jumped] = 0
            for name, values in kept.items():
                earlier[name] = values
        return BatchState(records, previous, scene)
