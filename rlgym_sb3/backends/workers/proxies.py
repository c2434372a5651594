"""Sets an env's attributes through a proxy, which passes on what is read from it but keeps what is set on it."""

from typing import Any

from rlgym.api import RLGym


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
