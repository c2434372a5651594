"""Calls one match's components as RLGym's env does, with states that come from outside."""

import copy
import random
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from rlgym_sb3.backends.attributes import set_on_env
from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.backends.workers.values import write_masks
from rlgym_sb3.game.factories import open_env
from rlgym_sb3.game.scoreboard import NEW_GAME, Score, put_score, scoreboard_in
from rlgym_sb3.twins.shared_info import note_controls

PARTS = ("obs_builder", "action_parser", "shared_info_provider", "shared_info")

_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)


class ComponentCalls:
    """Has its own copy of `objects`, which are those of `EnvComponents`."""

    def __init__(self, objects: Mapping[str, Any], agents: tuple[str, ...]) -> None:
        self.agents: list[Hashable] = list(agents)
        self.is_new = True
        """Whether the next state opens an episode."""
        self.score: Score | None = None
        """That of the next state, if it is known."""
        self.others_controls: Mapping[Hashable, Array] = {}
        """Those that the next state has for the cars whose actions `parse` is not told."""
        self._objects = objects
        self._generators: dict[int, Any] = {}
        self._open()

    @property
    def parts(self) -> dict[str, Any]:
        return {name: getattr(self._env, name) for name in PARTS}

    def begin_game(self) -> None:
        """The next state opens an episode, and nothing is left in `shared_info` or its provider of those before."""
        self.is_new, self.score = True, None
        if self._has_played and (self._env.shared_info_provider is not None or self._env.shared_info):
            self._open()

    def observe(self, state: Any, only: Sequence[Hashable] | None = None) -> Any:
        """:param only: The agents to observe for, where the builder is known not to mind."""
        env, agents, provider = self._env, self.agents, self._env.shared_info_provider
        self._engine.state, self._has_played = state, True
        if self.is_new:
            if provider is not None:
                set_on_env(env, "shared_info", provider.create(env.shared_info))
            board = scoreboard_in(env.shared_info)
            if board is not None and board.is_over:  # In an env, a mutator does this.
                put_score(env.shared_info, NEW_GAME)
            self._take_score()
            if provider is not None:
                set_on_env(env, "shared_info", provider.set_state(agents, state, env.shared_info))
            env.obs_builder.reset(agents, state, env.shared_info)
            env.action_parser.reset(agents, state, env.shared_info)
            self.is_new = False
        else:
            note_controls(self.others_controls, env.shared_info)
            if provider is not None:
                set_on_env(env, "shared_info", provider.step(agents, state, env.shared_info))
        self._take_score()
        return env.obs_builder.build_obs(agents if only is None else list(only), state, env.shared_info)

    def write_masks(self, table: Array) -> None:
        if self._masks is not None:
            write_masks(self._masks(self._engine.state, self._env.shared_info), self.agents, table)
        elif self._own_masks is not None:
            write_masks(self._own_masks(), self.agents, table)

    def parse(self, actions: Array, only: Sequence[Hashable] | None = None) -> Any:
        by_agent = dict(zip(self.agents, actions[:, None] if actions.ndim == 1 else actions, strict=True))
        by_agent = by_agent if only is None else {agent: by_agent[agent] for agent in only}
        return self._env.action_parser.parse_actions(by_agent, self._engine.state, self._env.shared_info)

    def _open(self) -> None:
        # Their own random generators go on, or every game would have the same draws.
        objects = copy.deepcopy(dict(self._objects), memo := dict(self._generators))
        self._generators = {key: value for key, value in memo.items() if isinstance(value, _GENERATORS)}
        self._masks: Callable[..., Any] | None = objects["action_masks"]
        self._env: Any = SimpleNamespace(**objects)
        self._own_masks = None
        if "factory" in objects:
            self._env, self._own_masks = open_env(objects["factory"])
        self._engine = SimpleNamespace(agents=self.agents, state=None)
        set_on_env(self._env, "transition_engine", self._engine)
        self._has_played = False

    def _take_score(self) -> None:
        if self.score is not None:
            put_score(self._env.shared_info, self.score)
            self.score = None
