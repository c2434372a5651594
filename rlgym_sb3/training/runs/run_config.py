"""All that a training needs to begin, or to go on."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.public_bots.player import PublicBot
from rlgym_sb3.tasks.saving import stored_task
from rlgym_sb3.tasks.task import Task
from rlgym_sb3.training.checkpoints.checkpoint import Checkpoint, CheckpointState
from rlgym_sb3.training.checkpoints.warm_start import WarmStart
from rlgym_sb3.training.config.algorithm_settings import AlgorithmSettings
from rlgym_sb3.training.config.values import ENDLESS
from rlgym_sb3.training.curriculum import Curriculum, CurriculumState
from rlgym_sb3.training.distributed.rank import Rank
from rlgym_sb3.training.env_names import EnvSource
from rlgym_sb3.training.runs.record import RunRecord


@dataclass
class RunConfig:
    record: RunRecord
    """Its paths are absolute until it is stored."""
    env_id: str
    source: EnvSource
    """With `env_kwargs` applied, unless it is a Gymnasium id."""
    settings: AlgorithmSettings
    checkpoint: Checkpoint | None = None
    warm_start: WarmStart | None = None
    teacher: Agent | PublicBot | None = None
    notes: list[str] = field(default_factory=list)
    carried: dict[str, Any] = field(default_factory=dict)
    """What the user's task or an imported agent has changed in the record's entry, as flags."""
    changes: list[str] = field(default_factory=list)
    """Since the checkpoint."""
    projected_end: Callable[[int], float] | None = None
    """Under a budget in seconds: from the present step count, the one at which the time will be up."""
    stops_at: float = math.inf
    """The step count at which this training stops, though the run's schedules go on to its end."""
    previous: RunRecord | None = None
    """At a resume, the run as it last started."""
    flags: Mapping[str, Any] = field(default_factory=dict)
    """Those of a resume."""
    branch: int = 0
    """The run's rollbacks so far."""
    eval_changes: Mapping[str, Any] = field(default_factory=dict)
    """The `eval_env_kwargs`, as changes to `source`."""
    normalized_shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """What the checkpoint or the model of `-i` normalises, by key. It shows whether that is a frame or a stack."""

    def __post_init__(self) -> None:
        # Kept, as the checkpoint may be gone at a rebuild, and the other ranks never get it.
        if start := self.checkpoint or self.warm_start:
            means = ((name.partition("mean.observations."), array) for name, array in start.statistics().items())
            self.normalized_shapes = {key: array.shape for (_, is_mean, key), array in means if is_mean}

    @property
    def steps(self) -> int:
        return self.checkpoint.state.steps if self.checkpoint else self.record.first_step

    @property
    def end(self) -> float:
        budget = self.settings.n_timesteps
        return math.inf if budget == ENDLESS else int(self.record.first_step + budget)

    def stage_in(self, settings: AlgorithmSettings) -> int:
        return self.checkpoint.state.progress.stage_in(settings) if self.checkpoint else 0

    def in_force(self, settings: AlgorithmSettings) -> AlgorithmSettings:
        """With the changes of the stages that the run has begun."""
        return list(settings.in_stages())[self.stage_in(settings)]

    def curriculum(self) -> Curriculum:
        record, progress = self.record, self.checkpoint.state.progress if self.checkpoint else None
        span, schedules = (record.first_step, self.end), (record.schedules_start, record.shipped_schedules)
        return Curriculum(self.settings, span, progress, self.steps, *schedules, self.projected_end)

    def checkpoint_state(self) -> CheckpointState:
        """That of a checkpoint at the start of this training."""
        last = self.checkpoint.state if self.checkpoint else None
        return CheckpointState(
            algo=self.record.algo,
            steps=self.steps,
            settings=self.settings.stored(),
            task=stored_task(self.source) if isinstance(self.source, Task) else None,
            progress=last.progress if last else CurriculumState(),
            critic_warm_up_end=last.critic_warm_up_end if last else 0,
            tracking_id=self.record.tracking_id,
            evaluated_at=last.evaluated_at if last else None,
            env_id=self.env_id,
        )

    def seed_at(self, steps: int, rank: Rank | None) -> int:
        """It depends on the step count, or a resumed run would play the same starts again."""
        seed = self.record.seed
        if steps:
            seed = int(np.random.SeedSequence([seed, steps]).generate_state(1)[0] // 2)
        return rank.seed(seed) if rank else seed

    def take_settings(self, settings: AlgorithmSettings) -> None:
        self.settings, self.record.settings = settings, settings.stored()
