"""A batch of matches that the Rust core plays."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import rlgym.rocket_league
from gymnasium import spaces

from rlgym_sb3 import _core
from rlgym_sb3.batch.buffers import Array, Buffers, Field, Layout
from rlgym_sb3.batch.interface import Batch, T
from rlgym_sb3.batch.memory import require_memory
from rlgym_sb3.batch.native.match import NativeMatch
from rlgym_sb3.batch.seeds import match_seeds
from rlgym_sb3.tasks.task import Task

# They derive from the game, so they are read from RLGym's package and never copied into ours.
_MESHES = Path(rlgym.rocket_league.__file__).parent / "sim" / "collision_meshes"
_MATCH_BYTES = 150_000


class NativeBatch(Batch):
    def __init__(self, task: Task, n_matches: int, n_workers: int, seed: int | None) -> None:
        require_memory(n_matches * _MATCH_BYTES, f"{n_matches:,} matches")
        _core.load_meshes(_MESHES)
        self._core = _core.Matches(task.model_dump_json(), match_seeds(seed, n_matches), n_workers)
        self._matches = [NativeMatch(self._core, number, task) for number in range(n_matches)]

        shape = (self._core.observation_size,)
        self.rows_per_match = [2 * task.team_size] * n_matches
        self.n_workers = n_workers
        self.observation_space = spaces.Box(-np.inf, np.inf, shape, np.float32)
        self.action_space = spaces.Discrete(len(_core.lookup_table()))
        layout = Layout(sum(self.rows_per_match), Field(shape, "float32"), Field((), "int64"))
        self.buffers = Buffers.lay_out(layout)

    def reset(self, seeds: Sequence[int] | None, options: Sequence[dict[str, Any]]) -> None:
        if any(options):
            warnings.warn("A task's starts read no reset options, so these have no effect.", stacklevel=3)
        self._core.reset(seeds, self.buffers)

    def start_step(self, actions: Array) -> None:
        self.buffers.actions[:] = actions

    def finish_step(self) -> None:
        self._core.step(self.buffers)

    def infos(self) -> list[dict[str, Any]]:
        return [{} for _ in range(len(self.buffers.rewards))]

    def game_counts(self) -> Array:
        return np.array(self._core.game_counts())

    def call(self, function: Callable[[Any], T], matches: Sequence[int]) -> list[T]:
        return [function(self._matches[number]) for number in matches]

    def close(self) -> None:
        del self._core, self._matches
