"""All that a training needs to begin, or to go on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.training.checkpoints.checkpoint import Checkpoint
from rlgym_sb3.training.checkpoints.warm_start import WarmStart
from rlgym_sb3.training.config.algorithm_settings import AlgorithmSettings
from rlgym_sb3.training.curriculum import Curriculum, end_of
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
    teacher: Agent | None = None
    notes: list[str] = field(default_factory=list)
    carried: dict[str, Any] = field(default_factory=dict)
    """What the user's task or an imported agent has changed in the record's entry, as flags."""
    changes: list[str] = field(default_factory=list)
    """Since the checkpoint."""
    projected_end: Callable[[int], float] | None = None
    """Under a budget in seconds: from the present step count, the one at which the time will be up."""
    previous: RunRecord | None = None
    """At a resume, the run as it last started."""
    flags: Mapping[str, Any] = field(default_factory=dict)
    """Those of a resume."""
    branch: int = 0
    """The run's rollbacks so far."""

    @property
    def steps(self) -> int:
        return self.checkpoint.state.steps if self.checkpoint else self.record.first_step

    @property
    def end(self) -> float:
        return end_of(self.record, self.settings)

    def stage_in(self, settings: AlgorithmSettings) -> int:
        return self.checkpoint.state.progress.stage_in(settings) if self.checkpoint else 0

    def curriculum(self) -> Curriculum:
        progress = self.checkpoint.state.progress if self.checkpoint else None
        curriculum = Curriculum.of_run(self.record, self.settings, progress, self.steps)
        curriculum.projected_end = self.projected_end
        return curriculum

    def take_settings(self, settings: AlgorithmSettings) -> None:
        self.settings, self.record.settings = settings, settings.stored()
