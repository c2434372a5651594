"""What rank 0 and the others say to each other, in the order in which they do."""

from pathlib import Path
from typing import Any, NamedTuple

from stable_baselines3.common.base_class import BaseAlgorithm

from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.training.curriculum import Curriculum, CurriculumState, ScheduledValues
from rlgym_sb3.training.distributed.pool import PoolMember
from rlgym_sb3.training.distributed.statistics import RankStatistics


class Build(NamedTuple):
    """Make an env and a model, in place of any before. Answered with `Built`."""

    curriculum: Curriculum
    steps: int
    usual_matches: int


class Built(NamedTuple):
    """What must be the same in every rank."""

    rows: int
    device: str
    weights: list[tuple[int, ...]]

    @classmethod
    def of(cls, model: BaseAlgorithm) -> "Built":
        return cls(
            model.n_envs, model.device.type, [tuple(tensor.shape) for tensor in model.policy.state_dict().values()]
        )


class Begin(NamedTuple):
    """Take this state, and reset the env. Answered once that is done."""

    run: Path
    end: int
    """The step count at which the training ends."""
    optimizer: dict[str, Any]
    statistics: dict[str, Array]
    critic_warm_up_end: int


class Collect(NamedTuple):
    """Play a rollout, with the weights that follow this message. Answered with `Collected`."""

    progress: CurriculumState
    values: ScheduledValues
    pool: list[PoolMember]


class Collected(NamedTuple):
    statistics: dict[str, Array]
    figures: RankStatistics
    is_asked_to_stop: bool


class Update(NamedTuple):
    """Learn from the rollout, together."""

    statistics: dict[str, Array]
    attributes: dict[str, Any]
    """The model's, which a user's callback may have set in rank 0."""
    is_learning: list[bool]
    """Of each parameter, which such a callback may have frozen."""
