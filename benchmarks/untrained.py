"""An agent for the benchmarks whose cost does not depend on what it has learned."""

from pathlib import Path
from typing import Any

import torch

from rlgym_sb3 import PPO, RLGymVecEnv, save_agent


def save_untrained(folder: Path, task: str = "Soccar1v1-v0", **design: Any) -> Path:
    """With the reference job's network, but for any keys of `policy_kwargs` that are given."""
    with RLGymVecEnv(task, 1) as env:
        network = {"net_arch": [256] * 3, "activation_fn": torch.nn.ReLU} | design
        save_agent(PPO("MlpPolicy", env, n_steps=64, seed=0, policy_kwargs=network), agent := folder / task)
    return agent
