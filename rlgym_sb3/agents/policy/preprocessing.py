"""Does to observations what SB3's wrappers did in training."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rlgym_sb3.agents.policy.wrappers import PLAIN, FrameStackStage, NormalizeStage, PreprocessingStage, Statistics

Memory = dict[str, Tensor]
"""What a policy carries from one step to the next, with a row for each car. A missing entry counts as zeros."""


def name_with_key(name: str, key: str) -> str:
    """The name of an observation's part, or of that part's frames."""
    return name if key == PLAIN else f"{name}.{key}"


class Preprocessor:
    """Normalises, stacks and transposes one part of the observation."""

    def __init__(
        self, key: str, stages: Sequence[PreprocessingStage], statistics: Statistics, device: torch.device
    ) -> None:
        self._key = key
        self._stages = [
            (index, stage)
            for index, stage in enumerate(stages)
            if isinstance(stage, FrameStackStage) or key in stage.keys
        ]
        self._means, self._deviations = dict[int, Tensor](), dict[int, Tensor]()
        for index, stage in self._stages:
            if isinstance(stage, NormalizeStage):
                mean, variance = statistics[f"{index}.mean.{key}"], statistics[f"{index}.var.{key}"]
                self._means[index] = torch.tensor(mean, device=device)
                self._deviations[index] = torch.tensor(np.sqrt(variance + stage.epsilon), device=device)

    def __call__(self, rows: Tensor, memory: Memory, next_memory: Memory) -> Tensor:
        """Also adds the frames of any stacks to `next_memory`."""
        for index, stage in self._stages:
            if isinstance(stage, NormalizeStage):
                # In float64, as a feature that never varied is divided by next to nothing.
                rows = (rows.double() - self._means[index]) / self._deviations[index]
                rows = rows.float().clamp(-stage.clip, stage.clip)
            elif isinstance(stage, FrameStackStage):
                if (name := name_with_key("frames", self._key)) in next_memory:
                    name = name_with_key(f"frames_{index}", self._key)
                earlier = memory[name] if name in memory else torch.stack([torch.zeros_like(rows)] * stage.frames, 1)
                frames = next_memory[name] = torch.cat([earlier[:, 1:], rows.unsqueeze(1)], dim=1)
                rows = torch.cat(frames.unbind(1), dim=1 if self._key in stage.channels_first else -1)
            else:
                rows = rows.permute(0, 3, 1, 2)
        return rows
