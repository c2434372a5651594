"""The work that every contender is given, and the settings in which each is free to differ."""

from dataclasses import dataclass
from typing import NamedTuple

# The same for every job and contender. rlgym-learn has this limit on the gradient built in.
GAMMA = 0.99
GAE_LAMBDA = 0.95
CLIP_RANGE = 0.2
ENTROPY_WEIGHT = 0.01
MAX_GRAD_NORM = 0.5


@dataclass(frozen=True)
class Job:
    env: str = "quickstart"
    """Or "slow_resets" or "shaped". Only the first exists as a task."""
    team_size: int = 1
    width: int = 256
    depth: int = 3
    rollout: int = 32_768
    batch: int = 8192
    epochs: int = 1
    learning_rate: float = 3e-4
    clips_apart: bool = False
    """Whether `rlgym_sb3.PPO` limits the critic's gradient by itself, as rlgym-learn does and stock PPO cannot."""
    device: str = "cpu"
    seed: int = 0
    tally_folder: str | None = None
    """Where the "shaped" env writes what happens in it."""

    @property
    def rows_a_match(self) -> int:
        return 2 * self.team_size


class Settings(NamedTuple):
    matches: int
    workers: int
    """The processes or threads that play the matches."""
    threads: int
    """torch's."""
    spin: bool = True
    """Whether torch's idle threads may spin, as they do by default."""
    ready_share: float = 1.0
    """Of rlgym-learn's processes, the share that it waits for before it chooses actions."""
    acting_threads: int = 1
    """torch's while rlgym-learn collects, when its processes need the cores. It has no such setting of its own."""
    pieces: int = 1
    """In which rlgym-learn accumulates a batch's gradient. Small ones stay in the processor's cache."""
    groups: int = 0
    """The `n_groups` of `rlgym_sb3.PPO`, or 0 for its default."""


JOBS = {
    "1v1": Job(),
    "2v2": Job(team_size=2),
    "heavy": Job(env="slow_resets", width=1024),
}
LEARNING_JOB = Job(env="shaped", width=128, depth=2, batch=2048, epochs=2, learning_rate=1e-3, clips_apart=True)
