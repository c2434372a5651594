"""The public bots' names: `nexto` takes its best action, and `nexto@2` samples at a temperature of 2."""

import math
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from rlgym_sb3.agents.public_bots.pack import BOTS
from rlgym_sb3.common.errors import UsageError

PUBLIC_BOTS = tuple(BOTS)
PublicBotName = Annotated[str, Field(pattern=f"^({'|'.join(BOTS)})$")]
"""For a stored file. It has no temperature."""


class PublicName(NamedTuple):
    bot: str
    temperature: float
    """0 for the best action."""

    def __str__(self) -> str:
        """One spelling for each player, since ratings are kept by name."""
        return f"{self.bot}@{str(self.temperature).removesuffix('.0')}" if self.temperature else self.bot


def has_public_form(name: Any) -> bool:
    return isinstance(name, str) and name.partition("@")[0] in PUBLIC_BOTS


def parse_name(name: str) -> PublicName:
    bot, at, text = name.partition("@")
    try:
        temperature = float(text) if at else 0.0
    except ValueError:
        temperature = math.nan
    if not 0 <= temperature < math.inf:
        raise UsageError(f"the temperature in {name!r:.100} must be a number of 0 or more, as in {bot}@0.5")
    return PublicName(bot, temperature)
