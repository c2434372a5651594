"""What the readers of an RLGym env's components share, for `Task.from_rlgym`."""

from collections.abc import Callable, Iterable
from typing import Any

from rlgym_sb3.tasks.part import Part

Refuse = Callable[[str, Any, str], None]
"""Takes a setting, the component that cannot be converted to it, and the reason or ""."""


def tool_name(part: Any) -> str | None:
    """The name of its class, if that is one of rlgym-tools'. They go by name, as that package is optional."""
    return type(part).__name__ if type(part).__module__.startswith("rlgym_tools.") else None


def full_name(definition: Any) -> str:
    """Of a class or a function, with its module."""
    return f"{getattr(definition, '__module__', '')}.{getattr(definition, '__name__', '')}"


def listed(parts: Iterable[tuple[str | None, Part]]) -> list[Any]:
    """As a task reads them. A label that is only the part's own name may be repeated."""
    return [part if label in (None, part.label()) else {label: part} for label, part in parts]
