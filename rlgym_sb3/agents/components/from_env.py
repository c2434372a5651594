"""The components of an agent that was trained on a user's own env: a copy of them for each match."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlgym_sb3 import _core
from rlgym_sb3.agents.components.base import ComponentRunner, Components, Spaces, cannot_play
from rlgym_sb3.agents.components.calls import ComponentCalls
from rlgym_sb3.agents.players.base import PlayerError, users_code
from rlgym_sb3.backends import spaces
from rlgym_sb3.backends.buffers import Array, BufferField, Observations
from rlgym_sb3.backends.spaces import bounds_of
from rlgym_sb3.backends.workers import values
from rlgym_sb3.game.records import agents_of, fields_of
from rlgym_sb3.game.scoreboard import score_of_record
from rlgym_sb3.game.team_sizes import TeamSize

PARTS = ("obs_builder", "action_parser", "shared_info_provider", "shared_info")


@dataclass(frozen=True)
class EnvComponents(Components):
    spaces: Spaces
    objects: Mapping[str, Any]
    """`action_masks`, a function or None, and either the env's `PARTS` or its `factory`."""

    def in_play(self, shape: TeamSize, n_matches: int, rng: np.random.Generator) -> ComponentRunner:
        with users_code():
            return _InPlay(
                self.spaces, shape, [ComponentCalls(self.objects, agents_of(*shape)) for _ in range(n_matches)]
            )


class _InPlay(ComponentRunner):
    def __init__(self, env_spaces: Spaces, shape: TeamSize, matches: list[ComponentCalls]) -> None:
        self._spaces = env_spaces
        self._shape = shape
        self._matches = matches

    def begin(self, matches: Array) -> None:
        for number in matches.tolist():
            with users_code(number):
                self._matches[number].begin_game()

    def observe(self, matches: Array, records: Array, cars: Array) -> Observations:
        fields, row = spaces.observation_fields(self._spaces.observation), 0
        observations = _rows_of(fields, int(cars.sum()))
        states = fields_of(records, cars.shape[1])
        controls, is_timed = states["cars"]["controls"].copy(), states["is_timed"].tolist()
        for index, (number, record, flags) in enumerate(zip(matches.tolist(), records, cars, strict=True)):
            match = self._matches[number]
            match.score = score_of_record(states[index]) if is_timed[index] else None
            match.others_controls = {
                match.agents[car]: controls[index, car] for car, is_driven in enumerate(flags.tolist()) if not is_driven
            }
            with users_code(number):
                by_agent = match.observe(_core.game_state_of(record.tobytes(), match.agents))
            for car in np.flatnonzero(flags).tolist():
                try:
                    values.write_observation(by_agent.get(match.agents[car]), observations, row)
                except values.BadValueError as error:
                    raise cannot_play(self._shape, str(error), number) from None
                row += 1
        if found := values.find_non_finite(observations, slice(0, row)):
            raise PlayerError(f"has an observation that {found[1]}", matches[cars.nonzero()[0][found[0]]])
        return observations

    def masks(self, matches: Array, records: Array, cars: Array) -> Array:
        masks = np.ones((*cars.shape, spaces.mask_size(self._spaces.action)), bool)
        for number, table in zip(matches.tolist(), masks, strict=True):
            with users_code(number):
                self._matches[number].write_masks(table)
        return masks[cars]

    def parse(self, matches: Array, cars: Array, actions: Array) -> Array:
        # The other cars' actions are not known, but a parser may count on having one for each.
        everyone = np.zeros((*cars.shape, *actions.shape[1:]), self._spaces.action.dtype)
        everyone[:] = np.clip(0, *bounds_of(self._spaces.action))
        everyone[cars] = actions
        plans = []
        for number, of_match, flags in zip(matches.tolist(), everyone, cars, strict=True):
            match = self._matches[number]
            with users_code(number):
                by_agent = match.parse(of_match)
                plans += [np.array(by_agent[match.agents[car]], np.float32) for car in np.flatnonzero(flags)]
        if not all(plan.ndim == 2 and plan.shape[1] == 8 and len(plan) and np.isfinite(plan).all() for plan in plans):
            raise PlayerError("has an action parser that gave no finite controls of shape (ticks, 8)", matches[0])
        return np.array([fitted(plan, max(map(len, plans))) for plan in plans])


def fitted(plans: Array, ticks: int) -> Array:
    """Cut to `ticks`, or held at their last controls until then. A parser may vary its number of ticks."""
    return plans[..., np.minimum(np.arange(ticks), plans.shape[-2] - 1), :]


def _rows_of(fields: BufferField | dict[str, BufferField], count: int) -> Observations:
    if isinstance(fields, dict):
        return {key: np.zeros((count, *field.shape), field.dtype) for key, field in fields.items()}
    return np.zeros((count, *fields.shape), fields.dtype)
