"""The hardware that a run trains on, in words."""

import platform

import torch

from rlgym_sb3 import _core
from rlgym_sb3.training.distributed.rank import Rank


def describe_machine(device: str) -> str:
    # Older releases of torch do not name the processor.
    capabilities = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
    processor = capabilities.get("cpu_name") or platform.machine()
    cores = _core.usable_cores()
    words = [f"{cores} core{'s' * (cores > 1)} of {processor}"]
    if device.startswith(("auto", "cuda")) and torch.cuda.is_available():
        words.append(torch.cuda.get_device_name(int(device.partition(":")[2] or 0)))
    if (rank := Rank.from_environment()) and rank.size > 1:
        words.append(f"{rank.size} ranks")
    return ", ".join([*words, platform.system()])
