"""Logs a figure under a name that the user chose."""

import re

from stable_baselines3.common.logger import Logger

# SB3's console table cuts longer keys short, and then refuses two that have become the same.
_LONGEST_IN_A_TABLE = 33


def record_mean(logger: Logger, group: str, name: str, value: float) -> None:
    """For a figure that comes several times between two lines of the log."""
    logger.record_mean(_key(group, name), float(value), _excluded(name))


def record_latest(logger: Logger, group: str, name: str, value: float | None) -> None:
    if value is not None:
        logger.record(_key(group, name), float(value), _excluded(name))


def _key(group: str, name: str) -> str:
    """SB3's CSV quotes nothing in its header."""
    return re.sub(r'[,"\r\n]', "_", f"{group}/{name}")


def _excluded(name: str) -> tuple[str, ...] | None:
    return ("stdout", "log") if len(name) > _LONGEST_IN_A_TABLE else None
