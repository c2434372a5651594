"""The components of an agent that was trained on a user's own env: a copy of them for each match."""

import copy
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from rlgym_sb3 import _core
from rlgym_sb3.agents.components import Components, ComponentsInPlay, Spaces, cannot_play
from rlgym_sb3.batch.bounds import bounds_of
from rlgym_sb3.batch.buffers import Array, Field, Observations
from rlgym_sb3.batch.workers import spaces, values
from rlgym_sb3.batch.workers.masks import write_masks
from rlgym_sb3.batch.workers.recipe import open_env
from rlgym_sb3.hooks.records import agents_of
from rlgym_sb3.players.interface import PlayerError, users_code
from rlgym_sb3.tasks.team_sizes import Shape

PARTS = ("obs_builder", "action_parser", "shared_info_provider", "shared_info")


@dataclass(frozen=True)
class EnvComponents(Components):
    spaces: Spaces
    objects: Mapping[str, Any]
    """`action_masks`, a function or None, and either the env's `PARTS` or its `factory`."""

    def in_play(self, shape: Shape, n_matches: int, rng: np.random.Generator) -> ComponentsInPlay:
        with users_code():
            return _InPlay(self.spaces, shape, [_Match(self.objects, agents_of(*shape)) for _ in range(n_matches)])


class _Match:
    """Calls the components as RLGym's env does, with states that come from outside."""

    def __init__(self, objects: Mapping[str, Any], agents: tuple[str, ...]) -> None:
        own = copy.deepcopy(dict(objects))
        self.agents: list[Hashable] = list(agents)
        self.is_new = True
        self._masks: Callable[..., Any] | None = own["action_masks"]
        self._env: Any = SimpleNamespace(**own)
        self._own_masks = None
        if "factory" in own:
            self._env, self._own_masks = open_env(own["factory"])
        self._env.transition_engine = self._engine = SimpleNamespace(agents=self.agents, state=None)

    def observe(self, record: bytes) -> Any:
        env, agents, provider = self._env, self.agents, self._env.shared_info_provider
        self._engine.state = state = _core.game_state_of(record, agents)
        if self.is_new:
            if provider is not None:
                env.shared_info = provider.set_state(agents, state, provider.create(env.shared_info))
            env.obs_builder.reset(agents, state, env.shared_info)
            env.action_parser.reset(agents, state, env.shared_info)
            self.is_new = False
        elif provider is not None:
            env.shared_info = provider.step(agents, state, env.shared_info)
        return env.obs_builder.build_obs(agents, state, env.shared_info)

    def write_masks(self, table: Array) -> None:
        if self._masks is not None:
            write_masks(self._masks(self._engine.state, self._env.shared_info), self.agents, table)
        elif self._own_masks is not None:
            write_masks(self._own_masks(), self.agents, table)

    def parse(self, actions: Array) -> Any:
        by_agent = dict(zip(self.agents, actions[:, None] if actions.ndim == 1 else actions, strict=True))
        return self._env.action_parser.parse_actions(by_agent, self._engine.state, self._env.shared_info)


class _InPlay(ComponentsInPlay):
    def __init__(self, own: Spaces, shape: Shape, matches: list[_Match]) -> None:
        self._spaces = own
        self._shape = shape
        self._matches = matches

    def begin(self, matches: Array) -> None:
        for number in matches.tolist():
            self._matches[number].is_new = True

    def observe(self, matches: Array, records: Array, cars: Array) -> Observations:
        fields, row = spaces.observation_fields(self._spaces.observation), 0
        observations = _rows_of(fields, int(cars.sum()))
        for number, record, flags in zip(matches.tolist(), records, cars, strict=True):
            match = self._matches[number]
            with users_code(number):
                by_agent = match.observe(record.tobytes())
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
        for number, own, flags in zip(matches.tolist(), everyone, cars, strict=True):
            match = self._matches[number]
            with users_code(number):
                by_agent = match.parse(own)
                plans += [np.array(by_agent[match.agents[car]], np.float32) for car in np.flatnonzero(flags)]
        if not all(plan.ndim == 2 and plan.shape[1] == 8 and len(plan) and np.isfinite(plan).all() for plan in plans):
            raise PlayerError("has an action parser that gave no finite controls of shape (ticks, 8)", matches[0])
        return np.array([fitted(plan, max(map(len, plans))) for plan in plans])


def fitted(plans: Array, ticks: int) -> Array:
    """Cut to `ticks`, or held at their last controls until then. A parser may vary its number of ticks."""
    return plans[..., np.minimum(np.arange(ticks), plans.shape[-2] - 1), :]


def _rows_of(fields: Field | dict[str, Field], count: int) -> Observations:
    if isinstance(fields, dict):
        return {key: np.zeros((count, *field.shape), field.dtype) for key, field in fields.items()}
    return np.zeros((count, *fields.shape), fields.dtype)
