"""How a batch state's fields are declared, worked out when first read, and kept from changes."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from rlgym_sb3.common.errors import unknown_name
from rlgym_sb3.game.records import Array

T = TypeVar("T")
Source = Callable[[str], Array]


class Derived(Generic[T]):
    """A field that follows from others. Its arrays are read-only, as every hook of a step gets the same ones."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, view: "StateView", owner: type | None = None) -> T:
        if view is None:
            return self
        value = self._value(view)
        if not view._is_writable:
            vars(view)[self.name] = value
        return value

    if TYPE_CHECKING:  # At run time `View.__setattr__` does this, so that a value once read is found at no cost.

        def __set__(self, view: "StateView", value: Any) -> None: ...

    def _value(self, view: "StateView") -> T:
        value = self._compute(view)
        return read_only(value) if isinstance(value, np.ndarray) else value  # type: ignore[return-value]


class Stored(Derived[Array]):
    """A field that the record holds, and that a start hook may write."""

    def __init__(self, meaning: str) -> None:
        self.__doc__ = meaning

    def _value(self, view: "StateView") -> Array:
        return view._source(self.name)


class StateView:
    """A misspelt field is an error whether it is read or set. A field `x` with a method `_set_x` is set by that."""

    _source: Source
    _is_writable: bool

    def __init__(self, source: Source, is_writable: bool, **private: Any) -> None:
        vars(self).update(private, _source=source, _is_writable=is_writable)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            raise AttributeError(unknown_name("field", name, (key for key in dir(type(self)) if key[0] != "_")))

        def __setattr__(self, name: str, value: Any) -> None:
            current = getattr(self, name)
            if not self._is_writable:
                raise AttributeError(f"cannot set {name}: only a start hook may change its state, and not a view of it")
            if setter := getattr(type(self), f"_set_{name}", None):
                setter(self, value)
            elif isinstance(getattr(type(self), name), Stored):
                current[...] = value
            else:
                raise AttributeError(f"cannot set {name}: it follows from other fields")


def read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array
