"""What a back end gives the VecEnv, and the parts that both back ends share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
import psutil
from gymnasium import spaces

from rlgym_sb3.backends.buffers import Array, Buffers
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.game.play_statistics import TOTALS
from rlgym_sb3.game.team_sizes import TeamSize

T = TypeVar("T")
Mix = Literal["rewards", "starts"]

# A container's limit under cgroups 2 and 1. psutil sees only the whole machine.
_CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


class Backend(ABC):
    """Matches that step together. Each resets itself when its episode ends. A fault in one is a `MatchError`."""

    rows_per_match: Sequence[int]
    n_workers: int
    steps_alone: bool
    """Whether a step that has begun is finished even if the caller is interrupted."""
    observation_space: spaces.Space[Any]
    action_space: spaces.Space[Any]
    term_names: Sequence[str]
    """Those of the first columns of `buffers.reward_terms`."""
    buffers: Buffers

    def first_rows(self) -> Array:
        """That of each match, and then the number of rows."""
        return np.cumsum([0, *self.rows_per_match])

    @abstractmethod
    def reset(self, seeds: Sequence[int] | None, options: Sequence[dict[str, Any]]) -> None:
        """Open a new episode in every match, and write the observations. Both arguments have one entry a match."""

    @abstractmethod
    def start_step(self, actions: Array) -> None:
        """Begin a step with actions that have been checked."""

    @abstractmethod
    def finish_step(self) -> None:
        """Return once the step's results are in the buffers."""

    @abstractmethod
    def infos(self) -> list[dict[str, Any]]:
        """A new dict for each row, with whatever the last step measured. Call it once for each step."""

    @abstractmethod
    def action_masks(self) -> Array:
        """`buffers.action_masks`, brought up to date. It has no columns where the env has no masks."""

    @abstractmethod
    def weights(self, mix: Mix) -> dict[str, float]:
        """Those that can be changed, by label."""

    @abstractmethod
    def set_weights(self, mix: Mix, weights: Mapping[str, float]) -> None:
        """Change some of them, to values that have been checked."""

    @abstractmethod
    def game_counts(self) -> Array:
        """Each match's ticks, touches, blue goals and orange goals so far."""

    @abstractmethod
    def call(self, function: Callable[[Any], T], matches: Sequence[int]) -> list[T]:
        """Apply `function` to the env of each of `matches`, wherever that lives."""

    @abstractmethod
    def close(self) -> None:
        """Let go of every process, thread and handle."""


class DrivableBackend(Backend):
    """A back end with a row for every car, any of which can follow `buffers.controls` in place of its action."""

    shapes: Sequence[TeamSize | None]
    """The teams that each match can be held to. None where the engine is not Rocket League."""
    step_ticks: float
    """The most that a step has been seen to last."""

    @abstractmethod
    def hold_teams(self, matches: Sequence[int]) -> None:
        """From their next reset, these matches keep their shape, have blue's rows first, and can be driven."""

    @abstractmethod
    def records(self, matches: Sequence[int]) -> Array:
        """Those of held matches of one shape, in rising order. Touches count from the start of the step."""

    @abstractmethod
    def lead_in(self, actions: Array) -> None:
        """Play the coming step of each match in which a hold will run out, until it does. Others wait."""

    @abstractmethod
    def play_totals(self, matches: Sequence[int]) -> Array:
        """The `TOTALS` so far of some matches in rising order, as (matches, blue and orange, columns)."""

    def game_counts(self) -> Array:
        totals = self.play_totals(range(len(self.rows_per_match)))
        ticks, touches, goals = (totals[:, :, TOTALS.index(name)] for name in ("ticks", "touches", "goals"))
        return np.column_stack([ticks[:, 0], touches.sum(axis=1), goals]).astype(np.int64)


class EpisodeTotals:
    """Adds up each row's reward terms over its episode.

    :param names: Those of the first columns of `reward_terms`. Any further columns judge success.
    """

    def __init__(self, buffers: Buffers, names: Sequence[str]) -> None:
        self._buffers = buffers
        self._names = names
        self._totals = np.zeros(buffers.reward_terms.shape)

    def clear(self) -> None:
        self._totals[:] = 0

    def add_step(self, infos: list[dict[str, Any]]) -> None:
        """Count the step that is in the buffers, and put the totals of each finished episode in its row's info."""
        if not self._totals.size:
            return
        self._totals += self._buffers.reward_terms
        [rows], paid = (self._buffers.terminated | self._buffers.truncated).nonzero(), len(self._names)
        if not len(rows):
            return
        for row, totals in zip(rows.tolist(), self._totals[rows].tolist(), strict=True):
            infos[row]["reward_terms"] = dict(zip(self._names, totals, strict=False))
            if totals[paid:]:
                infos[row]["is_success"] = sum(totals[paid:]) > 0
        self._totals[rows] = 0


def available_memory() -> int:
    limits = [path.read_text().strip() for path in _CONTAINER_LIMITS if path.is_file()]
    return min([psutil.virtual_memory().available, *(int(limit) for limit in limits if limit.isdigit())])


def require_memory(size: int, purpose: str) -> None:
    available = available_memory()
    if size > available:
        raise UsageError(
            f"{purpose} need at least {size / 1e9:,.1f} GB of memory, and {available / 1e9:,.1f} GB is available. "
            "Use fewer matches."
        )
