"""Marks work that a stop may abandon at any moment, since it changes nothing that lasts."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Abandoned(KeyboardInterrupt):
    """A stop has cut such work short."""


class _State(threading.local):
    """Signal handlers run in the main thread, so only its work is ever abandoned."""

    is_abandonable = False
    is_stopping = False


_state = _State()


@contextmanager
def abandonable() -> Iterator[None]:
    was_abandonable = _state.is_abandonable
    try:
        _state.is_abandonable = True
        set_stopping(_state.is_stopping)
        yield
    finally:
        _state.is_abandonable = was_abandonable


def set_stopping(is_stopping: bool) -> None:
    """While it is set, abandonable work raises `Abandoned`, whether it is under way or about to begin."""
    _state.is_stopping = is_stopping
    if is_stopping and _state.is_abandonable:
        _state.is_abandonable = False  # Its clean-up must be able to finish.
        raise Abandoned
