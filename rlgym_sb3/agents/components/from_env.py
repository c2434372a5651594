"""The components of an agent that was trained on a user's own env: a copy of them for each match."""

from collections.abc import Hashable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np

from rlgym_sb3 import _core
from rlgym_sb3.agents.components.base import ComponentRunner, Components, Spaces, cannot_play
from rlgym_sb3.agents.components.calls import ComponentCalls
from rlgym_sb3.agents.components.own_cars import Shortcuts, idle_action, shortcuts_for
from rlgym_sb3.agents.players.base import PlayerError, users_code
from rlgym_sb3.backends import spaces
from rlgym_sb3.backends.buffers import Array, BufferField, Observations
from rlgym_sb3.backends.workers import values
from rlgym_sb3.game.records import agents_of, fields_of
from rlgym_sb3.game.scoreboard import score_of_record
from rlgym_sb3.game.team_sizes import TeamSize


@dataclass(frozen=True)
class EnvComponents(Components):
    spaces: Spaces
    objects: Mapping[str, Any]
    """`action_masks`, a function or None, and either the env's `PARTS` or its `factory`."""
    _shortcuts: dict[Hashable, Shortcuts] = field(default_factory=dict, init=False, repr=False, compare=False)

    def in_play(self, shape: TeamSize, n_matches: int, rng: np.random.Generator) -> ComponentRunner:
        return EnvRunner(self, shape)

    def shortcuts(self, shape: TeamSize, cars: tuple[bool, ...]) -> Shortcuts:
        if (shape, cars) not in self._shortcuts:
            self._shortcuts[shape, cars] = shortcuts_for(self.objects, self.spaces.action, shape, cars)
        return self._shortcuts[shape, cars]


class EnvRunner(ComponentRunner):
    """A match gets its copy of the components when it is first played."""

    def __init__(self, components: EnvComponents, shape: TeamSize) -> None:
        self._components = components
        self._spaces = components.spaces
        self._shape = shape
        self._fields = spaces.observation_fields(self._spaces.observation)
        self._idle_action = idle_action(self._spaces.action)
        self._matches: dict[int, ComponentCalls] = {}

    def begin(self, matches: Array) -> None:
        for number in matches.tolist():
            with self._users_code(number):
                self._match(number).begin_game()

    def observe(self, matches: Array, records: Array, cars: Array) -> Observations:
        observations, row = _rows_of(self._fields, int(cars.sum())), 0
        states = fields_of(records, cars.shape[1])
        controls, is_timed = states["cars"]["controls"].copy(), states["is_timed"].tolist()
        for index, (number, flags) in enumerate(zip(matches.tolist(), cars.tolist(), strict=True)):
            is_alone = self._components.shortcuts(self._shape, tuple(flags)).observes_alone
            with self._users_code(number):
                match = self._match(number)
                driven = list(compress(match.agents, flags))
                match.score = score_of_record(states[index]) if is_timed[index] else None
                match.others_controls = {
                    agent: controls[index, car] for car, agent in enumerate(match.agents) if not flags[car]
                }
                state = _core.game_state_of(records[index].tobytes(), match.agents)
                by_agent = match.observe(state, driven if is_alone else None)
            for agent in driven:
                try:
                    values.write_observation(by_agent.get(agent), observations, row)
                except values.BadValueError as error:
                    raise cannot_play(self._shape, str(error), number) from None
                row += 1
        if found := values.find_non_finite(observations, slice(0, row)):
            raise PlayerError(f"has an observation that {found[1]}", matches[cars.nonzero()[0][found[0]]])
        return observations

    def masks(self, matches: Array, records: Array, cars: Array) -> Array:
        masks = np.ones((*cars.shape, spaces.mask_size(self._spaces.action)), bool)
        for number, table in zip(matches.tolist(), masks, strict=True):
            with self._users_code(number):
                self._matches[number].write_masks(table)
        return masks[cars]

    def parse(self, matches: Array, cars: Array, actions: Array) -> Array:
        # The other cars' actions are not known, but a parser may count on having one for each.
        everyone = np.empty((*cars.shape, *actions.shape[1:]), self._spaces.action.dtype)
        everyone[:] = self._idle_action
        everyone[cars] = actions
        plans = []
        for number, of_match, flags in zip(matches.tolist(), everyone, cars.tolist(), strict=True):
            is_alone = self._components.shortcuts(self._shape, tuple(flags)).parses_alone
            with self._users_code(number):
                match = self._matches[number]
                driven = list(compress(match.agents, flags))
                by_agent = match.parse(of_match, driven if is_alone else None)
                plans += [np.array(by_agent[agent], np.float32) for agent in driven]
        if all(plan.ndim == 2 and plan.shape[1] == 8 and len(plan) for plan in plans):
            ticks = max(map(len, plans), default=1)
            if np.isfinite(controls := np.array([fitted(plan, ticks) for plan in plans], np.float32)).all():
                return controls.reshape(-1, ticks, 8)
        raise PlayerError("has an action parser that gave no finite controls of shape (ticks, 8)", matches[0])

    def _match(self, number: int) -> ComponentCalls:
        if number not in self._matches:
            self._matches[number] = ComponentCalls(self._components.objects, agents_of(*self._shape))
        return self._matches[number]

    def _users_code(self, number: int) -> AbstractContextManager[None]:
        return users_code(number)


def fitted(plans: Array, ticks: int) -> Array:
    """Cut to `ticks`, or held at their last controls until then. A parser may vary its number of ticks."""
    if plans.shape[-2] == ticks:
        return plans
    return plans[..., np.minimum(np.arange(ticks), plans.shape[-2] - 1), :]


def _rows_of(fields: BufferField | dict[str, BufferField], count: int) -> Observations:
    if isinstance(fields, dict):
        return {key: np.zeros((count, *part.shape), part.dtype) for key, part in fields.items()}
    return np.zeros((count, *fields.shape), fields.dtype)
