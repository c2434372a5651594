"""This process's place among those that torchrun has started, and its share of the work."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from rlgym_sb3 import _core
from rlgym_sb3.algorithms.ppo.minibatches import LEAST_BATCH
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.torch_threads import torch_threads
from rlgym_sb3.envs.backend_choice import MATCHES_A_CORE
from rlgym_sb3.envs.core_sharing import without_spinning
from rlgym_sb3.training.config.algorithm_settings import AlgorithmSettings, FastPPOSettings

_VARIABLES = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")


@dataclass(frozen=True)
class Rank:
    index: int
    size: int
    local_index: int
    local_size: int
    """The ranks on this machine."""
    usual_matches: int
    """Every rank takes rank 0's, as they must have the same number of rows."""

    @classmethod
    def from_environment(cls) -> "Rank | None":
        """None without torchrun. Schedulers set RANK too, for processes that have nothing to do with each other."""
        if "TORCHELASTIC_RUN_ID" not in os.environ:
            return None
        for name in _VARIABLES:
            if not os.environ.get(name, "").isdecimal():
                raise UsageError(f"TORCHELASTIC_RUN_ID is set, as by torchrun, but {name} is not a whole number")
        index, size, local_index, local_size = (int(os.environ[name]) for name in _VARIABLES)
        return cls(index, size, local_index, local_size, MATCHES_A_CORE * _cores_each(local_size))

    def seed(self, common: int) -> int:
        """Rank 0 keeps the one that a single process would have."""
        return int(np.random.SeedSequence([common, self.index]).generate_state(1)[0] // 2) if self.index else common

    def first_match(self, n_matches: int) -> int:
        """The matches of all ranks are numbered in one series."""
        return self.index * n_matches

    def share_of(self, settings: AlgorithmSettings) -> AlgorithmSettings:
        """The settings for this rank's own env and model."""
        if not isinstance(settings, FastPPOSettings):
            name = settings.STOCK.__name__
            raise UsageError(f"only ppo and ppo_mask train over several ranks. Train {name} without torchrun.")
        if settings.batch_size < LEAST_BATCH * self.size:
            raise UsageError(
                f"batch_size is divided between {self.size} ranks, so it must be at least {LEAST_BATCH * self.size}, "
                f"not {settings.batch_size}"
            )
        share: dict[str, Any] = {
            "batch_size": math.ceil(settings.batch_size / self.size),
            "rollout_steps": settings.rollout_steps and math.ceil(settings.rollout_steps / self.size),
            "n_workers": _cores_each(self.local_size) if settings.n_workers is None else settings.n_workers,
            "device": self._device(settings.device),
        }
        return settings.model_copy(update=share)

    @contextmanager
    def sharing_cores(self, num_threads: int | None) -> Iterator[None]:
        """:param num_threads: The setting."""
        is_shared = self.local_size > 1
        # The 1 is what torchrun sets where the user has set nothing.
        if num_threads is None and is_shared and os.environ.get("OMP_NUM_THREADS", "1") == "1":
            num_threads = _cores_each(self.local_size)
        with (
            torch_threads(num_threads or torch.get_num_threads()),
            # An env counts only its own workers, and the other ranks' take the rest of the cores.
            without_spinning(_core.usable_cores() if is_shared else 0),
        ):
            yield

    def _device(self, name: str) -> str:
        if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
            return "cpu"
        if name not in ("auto", "cuda"):
            raise UsageError(f"device: each rank takes the GPU of its LOCAL_RANK. Give auto, cuda or cpu, not {name}.")
        if self.local_index >= (count := torch.cuda.device_count()):
            raise UsageError(
                f"device: each of this machine's {self.local_size} ranks needs a GPU of its own, and torch finds "
                f"{count}. Lower --nproc-per-node, or use --device cpu."
            )
        return f"cuda:{self.local_index}"


def _cores_each(local_size: int) -> int:
    return max(1, _core.usable_cores() // local_size)
