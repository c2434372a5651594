"""What a back end gives the VecEnv."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeVar

from gymnasium import spaces

from rlgym_sb3.batch.buffers import Array, Buffers

T = TypeVar("T")
Mix = Literal["rewards", "starts"]


class Batch(ABC):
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
        """Each match's ticks, touches and goals so far."""

    @abstractmethod
    def call(self, function: Callable[[Any], T], matches: Sequence[int]) -> list[T]:
        """Apply `function` to the env of each of `matches`, wherever that lives."""

    @abstractmethod
    def close(self) -> None:
        """Let go of every process, thread and handle."""
