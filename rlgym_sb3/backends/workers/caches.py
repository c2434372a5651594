"""Pickles the caching decorators of `functools` by value, which cloudpickle cannot. The copies start empty."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import cloudpickle

CachedFunction = functools._lru_cache_wrapper


def reduce_cache(obj: Any) -> tuple[Any, ...] | None:
    """None unless `obj` is a cache that cannot go by name."""
    if type(obj) is functools.cached_property:
        return functools.cached_property, (obj.func,), {"attrname": obj.attrname}
    if isinstance(obj, CachedFunction) and not _is_importable(obj):
        return _cache, (obj.__wrapped__, obj.cache_parameters())
    return None


def _cache(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _is_importable(function: Any) -> bool:
    if function.__module__ in {"__main__", *cloudpickle.list_registry_pickle_by_value()}:
        return False
    found: Any = sys.modules.get(function.__module__)
    for name in getattr(function, "__qualname__", "").split("."):
        found = getattr(found, name, None)
    return found is function
