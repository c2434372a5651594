"""The hardware that a run trains on, in words."""

import os
import platform

import torch

from rlgym_sb3 import _core


def describe_machine(device: str) -> str:
    # Older releases of torch do not name the processor.
    processor = getattr(torch.cpu, "get_capabilities", dict)().get("cpu_name") or platform.machine()
    cores = _core.usable_cores()
    words = [f"{cores} core{'s' * (cores > 1)} of {processor}"]
    if device.startswith(("auto", "cuda")) and torch.cuda.is_available():
        words.append(torch.cuda.get_device_name(0))
    if (ranks := os.environ.get("WORLD_SIZE", "1")) != "1":
        words.append(f"{ranks} ranks")
    return ", ".join([*words, platform.system()])
