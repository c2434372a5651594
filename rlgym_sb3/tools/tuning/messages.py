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

from rlgym_sb3.common.errors import MatchError, TrainingError, UsageError, WorkerError
from rlgym_sb3.tools.tuning.objective import Objective, TrialEvaluation
from rlgym_sb3.tools.tuning.trial_callback import TrialEvalCallback
from rlgym_sb3.tools.tuning.trial_evaluator import TrialEvaluator
from rlgym_sb3.training.checkpoints.checkpoint import DivergedError
from rlgym_sb3.training.env_names import EnvSource, import_packages
from rlgym_sb3.training.launch import LaunchOptions, start_run
from rlgym_sb3.training.logs.console import TrainingConsole
from rlgym_sb3.training.runs.run_config import RunConfig
from rlgym_sb3.training.trainer import Trainer

_LONGEST_CAUSE = 10_000

Report = Callable[[TrialEvaluation], bool]


class Outcome(NamedTuple):
    cause: str | None = None
    """Why it failed. The first line is enough for most."""
    is_mistake: bool = False
    objectives: tuple[str, ...] = ()


@dataclass
class JobRequest:
    """To build a plan's env and model, and no more."""

    plan: RunConfig

    def __post_init__(self) -> None:
        # The caller's script may have registered it, and a job never runs that.
        self._spec: EnvSpec | None = gymnasium.spec(name) if isinstance(name := self.plan.source, str) else None

    def carry_out(self, scratch: Path, report: Report) -> Outcome:
        try:
            import_packages(self.plan.settings.gym_packages)
            if self._spec is not None:
                gymnasium.registry[self._spec.id] = self._spec
            return self._carry_out(scratch, report)
        except UsageError as error:
            return Outcome(str(error), is_mistake=True)
        except DivergedError as error:
            return Outcome(f"diverged: {str(error).partition(', so it was not saved')[0]}")
        except (MatchError, WorkerError, TrainingError) as error:
            return Outcome(str(error)[:_LONGEST_CAUSE])
        except (Exception, SystemExit) as error:
            return Outcome(f"{type(error).__name__}: {error!s:.1000}\n\n{traceback.format_exc()[-_LONGEST_CAUSE:]}")

    def _carry_out(self, scratch: Path, report: Report) -> Outcome:
        Trainer(self.plan).close()
        return Outcome()


@dataclass
class ProbeRequest(JobRequest):
    """To find which objectives can be played for."""

    def _carry_out(self, scratch: Path, report: Report) -> Outcome:
        with closing(Trainer(self.plan)) as trainer:
            if reason := trainer.why_no_agent:
                raise UsageError(f"a trial is judged as an agent, unless --objective is a key of the log. {reason}")
            return Outcome(objectives=tuple(TrialEvaluator(self.plan, self.plan.source).objectives(trainer.model)))


@dataclass
class TrialRequest(JobRequest):
    goal: Objective
    standard: EnvSource
    log_folder: Path | None
    """None if the run is not kept."""

    def _carry_out(self, scratch: Path, report: Report) -> Outcome:
        trial_callback = TrialEvalCallback(self.plan, self.goal, TrialEvaluator(self.plan, self.standard), report)
        try:
            options = LaunchOptions(TrainingConsole(is_quiet=True), {}, callbacks=[trial_callback])
            start_run(options, lambda: self.plan, self.log_folder or scratch / "runs")
        finally:
            shutil.rmtree(scratch / "runs", ignore_errors=True)
        return Outcome(
            None if trial_callback.is_over else "a signal or a callback stopped it before its budget was spent"
        )
