"""The functions that `Backend.call` applies to a match's env. They live here so that a worker can load them."""

from copy import deepcopy
from typing import Any

from rlgym.api import RLGym

from rlgym_sb3.common.errors import MissingAttributeError
from rlgym_sb3.common.global_generators import GLOBAL_GENERATORS


def has(name: str, env: Any) -> bool:
    return hasattr(env, name)


def get(name: str, env: Any) -> Any:
    try:
        return getattr(env, name)
    except AttributeError as error:
        raise MissingAttributeError(str(error)) from None


def assign(name: str, value: Any, env: Any) -> None:
    set_on_env(env, name, _copy_for_match(value))


def invoke(name: str, args: tuple[Any, ...], kwargs: dict[str, Any], env: Any) -> Any:
    return get(name, env)(*_copy_for_match(args), **_copy_for_match(kwargs))


def renderer_name(env: Any) -> str | None:
    renderer = getattr(env, "renderer", None)
    return None if renderer is None else type(renderer).__name__


def repeats(env: Any) -> int | None:
    """Those of RLGym's `RepeatAction`, be it the env's parser or within it."""
    parser = env.action_parser
    while parser is not None and not hasattr(parser, "repeats"):
        parser = getattr(parser, "action_parser", None) or getattr(parser, "parser", None)
    return None if parser is None else int(parser.repeats)


def draw(env: Any) -> Any:
    """The renderer's picture, which RLGym's own `render()` throws away."""
    return env.renderer.render(env.state, env.shared_info)


def _copy_for_match(value: Any) -> Any:
    """Matches in one process must not come to share a mutable value, nor leave the global generators."""
    return deepcopy(value, {id(generator): generator for generator in GLOBAL_GENERATORS})


def set_on_env(env: Any, name: str, value: Any) -> None:
    """On the `RLGym` and on each proxy of it that has such an attribute. A new attribute goes on `env` itself."""
    *proxies, inner = _layers(env) or [env]
    owners = [proxy for proxy in proxies if name in vars(proxy)] + [inner] * hasattr(inner, name)
    for owner in owners or [env]:
        setattr(owner, name, value)


def _layers(env: Any, outer: tuple[int, ...] = ()) -> list[Any]:
    """From `env` inwards to the `RLGym` that it holds, which has the same engine. Empty if there is none."""
    if type(env) is not RLGym and (engine := _engine_of(env)) is not None:
        outer = (*outer, id(env))
        for held in getattr(env, "__dict__", {}).values():
            if id(held) not in outer and _engine_of(held) is engine and (inner := _layers(held, outer)):
                return [env, *inner]
    return [env] if isinstance(env, RLGym) else []


def _engine_of(value: Any) -> Any:
    try:
        return value.transition_engine
    except Exception:  # A dict whose keys are its attributes may raise KeyError.
        return None
