"""What a job is asked to do, and how it does it."""

import shutil
import traceback
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import gymnasium
from gymnasium.envs.registration import EnvSpec

from rlgym_sb3.errors import MatchError, TrainingError, UsageError, WorkerError
from rlgym_sb3.harness.checkpoints.checkpoint import Diverged
from rlgym_sb3.harness.env_sources import EnvSource, import_packages
from rlgym_sb3.harness.launch import Launch
from rlgym_sb3.harness.plan import Plan
from rlgym_sb3.harness.tracking.console import TrainingConsole
from rlgym_sb3.harness.trainee import Trainee
from rlgym_sb3.tuning.examiner import Examiner
from rlgym_sb3.tuning.goal import Evaluation, Goal
from rlgym_sb3.tuning.referee import Referee

_LONGEST_CAUSE = 10_000

Report = Callable[[Evaluation], bool]


class Outcome(NamedTuple):
    cause: str | None = None
    """Why it failed. The first line is enough for most."""
    is_mistake: bool = False
    objectives: tuple[str, ...] = ()


@dataclass
class Order:
    """To build a plan's env and model, and no more."""

    plan: Plan

    def __post_init__(self) -> None:
        # The caller's script may have registered it, and a job never runs that.
        self._spec: EnvSpec | None = gymnasium.spec(own) if isinstance(own := self.plan.source, str) else None

    def carry_out(self, scratch: Path, report: Report) -> Outcome:
        try:
            import_packages(self.plan.settings.gym_packages)
            if self._spec is not None:
                gymnasium.registry[self._spec.id] = self._spec
            return self._carry_out(scratch, report)
        except UsageError as error:
            return Outcome(str(error), is_mistake=True)
        except Diverged as error:
            return Outcome(f"diverged: {str(error).partition(', so it was not saved')[0]}")
        except (MatchError, WorkerError, TrainingError) as error:
            return Outcome(str(error)[:_LONGEST_CAUSE])
        except (Exception, SystemExit) as error:
            return Outcome(f"{type(error).__name__}: {error!s:.1000}\n\n{traceback.format_exc()[-_LONGEST_CAUSE:]}")

    def _carry_out(self, scratch: Path, report: Report) -> Outcome:
        Trainee(self.plan).close()
        return Outcome()


@dataclass
class Survey(Order):
    """To find which objectives can be played for."""

    def _carry_out(self, scratch: Path, report: Report) -> Outcome:
        with closing(Trainee(self.plan)) as trainee:
            if reason := trainee.setup.why_no_agent:
                raise UsageError(f"a trial is judged as an agent, unless --objective is a key of the log. {reason}")
            return Outcome(objectives=tuple(Referee(self.plan, self.plan.source).objectives(trainee.model)))


@dataclass
class Training(Order):
    goal: Goal
    standard: EnvSource
    log_folder: Path | None
    """None if the run is not kept."""

    def _carry_out(self, scratch: Path, report: Report) -> Outcome:
        examiner = Examiner(self.plan, self.goal, Referee(self.plan, self.standard), report)
        try:
            launch = Launch(TrainingConsole(is_quiet=True), {}, callbacks=[examiner])
            launch.start(lambda: self.plan, self.log_folder or scratch / "runs")
        finally:
            shutil.rmtree(scratch / "runs", ignore_errors=True)
        return Outcome(None if examiner.is_over else "a signal or a callback stopped it before its budget was spent")
