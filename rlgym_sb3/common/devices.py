"""Turns the name of a device into torch's."""

import re

import torch
from stable_baselines3.common.utils import get_device

from rlgym_sb3.common.defaults import DEVICE_PATTERN
from rlgym_sb3.common.errors import UsageError


def torch_device(name: str) -> torch.device:
    """SB3 would fall back to the CPU without a word."""
    if not re.fullmatch(DEVICE_PATTERN, str(name)):
        raise UsageError(f"device: give auto, cpu, cuda or such as cuda:1, not {name!r:.200}")
    if str(name) not in ("auto", "cpu"):
        device = torch.device(name)
        if (device.index or 0) >= getattr(torch, device.type).device_count():
            raise UsageError(f"device: torch finds no {name} here. Use cpu, or auto.")
    return get_device(name)
