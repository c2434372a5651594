"""The settings that rl-zoo writes as strings of Python."""

from typing import Any

from rlgym_sb3.common.expressions import read_expression


def unpack(value: Any) -> Any:
    return read_expression(value) if isinstance(value, str) else value
