"""Calls one match's components as RLGym's env does, with states that come from outside."""

import copy
from collections.abc import Callable, Hashable, Mapping
from types import SimpleNamespace
from typing import Any

from rlgym_sb3.batch.buffers import Array
from rlgym_sb3.batch.workers.masks import write_masks
from rlgym_sb3.batch.workers.recipe import open_env


class ComponentCalls:
    """Has its own copy of `objects`, which are those of `EnvComponents`."""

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

    def observe(self, state: Any, only: Hashable = None) -> Any:
        """:param only: The one agent to observe for, where the builder is known not to mind."""
        env, agents, provider = self._env, self.agents, self._env.shared_info_provider
        self._engine.state = state
        if self.is_new:
            if provider is not None:
                env.shared_info = provider.set_state(agents, state, provider.create(env.shared_info))
            env.obs_builder.reset(agents, state, env.shared_info)
            env.action_parser.reset(agents, state, env.shared_info)
            self.is_new = False
        elif provider is not None:
            env.shared_info = provider.step(agents, state, env.shared_info)
        return env.obs_builder.build_obs(agents if only is None else [only], state, env.shared_info)

    def write_masks(self, table: Array) -> None:
        if self._masks is not None:
            write_masks(self._masks(self._engine.state, self._env.shared_info), self.agents, table)
        elif self._own_masks is not None:
            write_masks(self._own_masks(), self.agents, table)

    def parse(self, actions: Array, only: Hashable = None) -> Any:
        by_agent = dict(zip(self.agents, actions[:, None] if actions.ndim == 1 else actions, strict=True))
        by_agent = by_agent if only is None else {only: by_agent[only]}
        return self._env.action_parser.parse_actions(by_agent, self._engine.state, self._env.shared_info)
