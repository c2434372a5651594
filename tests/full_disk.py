"""Writes that really fail."""

from contextlib import contextmanager

import pytest


@contextmanager
def room_for(n_bytes):
    """No file grows beyond this size, and a write that would is cut short there."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
