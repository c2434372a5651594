"""The temperature at which an agent samples its actions."""

from typing import Annotated, Any

from pydantic import Field

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.validation import Real, is_number

# Beyond these, an agent all but always takes its best action, or one at random.
_LOWEST, _HIGHEST = 0.01, 100

Temperature = Annotated[Real, Field(ge=_LOWEST, le=_HIGHEST)]


def checked_temperature(value: Any) -> float:
    if not (is_number(value) and _LOWEST <= value <= _HIGHEST):
        raise UsageError(f"play_temperature must be a number from {_LOWEST} to {_HIGHEST}, not {value!r:.100}")
    return float(value)
