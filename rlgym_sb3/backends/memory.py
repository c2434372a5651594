"""Refuses a back end that cannot fit, before the system has to kill something."""

from pathlib import Path

import psutil

from rlgym_sb3.common.errors import UsageError

# A container's limit under cgroups 2 and 1. psutil sees only the whole machine.
_CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def available_memory() -> int:
    limits = [path.read_text().strip() for path in _CONTAINER_LIMITS if path.is_file()]
    return min([psutil.virtual_memory().available, *(int(limit) for limit in limits if limit.isdigit())])


def require_memory(size: int, purpose: str) -> None:
    available = available_memory()
    if size > available:
        raise UsageError(
            f"{purpose} need at least {size / 1e9:,.1f} GB of memory, and {available / 1e9:,.1f} GB is available. "
            "Use fewer matches."
        )
