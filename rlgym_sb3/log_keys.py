"""Logs a figure under a name that the user chose."""

import re

from stable_baselines3.common.logger import Logger

# SB3's console table cuts longer keys short, and then refuses two that have become the same.
_LONGEST_IN_A_TABLE = 33


def record_mean(logger: Logger, group: str, name: str, value: float) -> None:
    """A mean, as an off-policy algorithm has many rollouts between two lines of its log."""
    name = re.sub(r'[,"\r\n]', "_", name)  # SB3's CSV quotes nothing in its header.
    logger.record_mean(f"{group}/{name}", float(value), ("stdout", "log") if len(name) > _LONGEST_IN_A_TABLE else None)
