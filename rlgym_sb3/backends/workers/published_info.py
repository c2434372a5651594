"""Keeps a training's values in the `shared_info` of a user's env. This runs in workers, so it loads no torch."""

from collections.abc import Mapping
from typing import Any

from rlgym_sb3.backends.attributes import set_on_env
from rlgym_sb3.game.factories import Factory, call_factory
from rlgym_sb3.game.gym_wrapper import unwrapped
from rlgym_sb3.twins.following import STOCK_PROVIDERS


class PublishingProvider:
    """The env's own provider, which may return a new dict, with the values put back. Saved agents name this class."""

    def __init__(self, provider: Any) -> None:
        self.provider = provider
        self.published: dict[str, Any] = {}

    def __getattr__(self, name: str) -> Any:
        if name == "provider" or name.startswith("__"):  # as while it is being copied
            raise AttributeError(name)
        return getattr(self.provider, name)

    def create(self, shared_info: dict[str, Any]) -> dict[str, Any]:
        return self._complete(self.provider.create(shared_info))

    def set_state(self, agents: Any, state: Any, shared_info: dict[str, Any]) -> dict[str, Any]:
        return self._complete(self.provider.set_state(agents, state, shared_info))

    def step(self, agents: Any, state: Any, shared_info: dict[str, Any]) -> dict[str, Any]:
        return self._complete(self.provider.step(agents, state, shared_info))

    def _complete(self, shared_info: dict[str, Any]) -> dict[str, Any]:
        shared_info.update(self.published)
        return shared_info


def build_with(factory: Factory, values: Mapping[str, Any], first_match: int = 0, *, match_number: int = 0) -> Any:
    """The factory's env, with the values there before its first reset.

    :param first_match: The number that this VecEnv's first match has among those of all ranks.
    """
    built = call_factory(factory, first_match + match_number)
    if hasattr(env := unwrapped(built), "shared_info_provider"):
        if type(env.shared_info_provider) not in STOCK_PROVIDERS:
            set_on_env(env, "shared_info_provider", PublishingProvider(env.shared_info_provider))
        publish(values, env)
    return built


def publish(values: Mapping[str, Any], env: Any) -> None:
    env.shared_info.update(values)
    env.published_info = dict(values)  # For an agent, which leaves the rest of this `shared_info` behind.
    if isinstance(env.shared_info_provider, PublishingProvider):
        env.shared_info_provider.published = dict(values)
