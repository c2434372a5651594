"""What a study's objective is in its envs, and what measuring it asks of a trial's settings."""

from collections.abc import Mapping, Sequence
from typing import Any

from rlgym_sb3.common.errors import TrainingError, UsageError, unknown_name
from rlgym_sb3.tools.tuning.jobs import Jobs
from rlgym_sb3.tools.tuning.objective import PLAYED, RETURN, Objective
from rlgym_sb3.tools.tuning.options import StudyOptions
from rlgym_sb3.tools.tuning.trial import JobRequest, ProbeRequest
from rlgym_sb3.training.config.settings import RunSettings
from rlgym_sb3.training.runs.run_config import RunConfig


def objective_for(runs: Sequence[RunConfig], options: StudyOptions, jobs: Jobs) -> str:
    """The one that was asked for, or else the first env's own. A job builds each run, to see that it has that."""
    objective, is_logged = options.objective, options.objective not in (None, *PLAYED)
    if is_logged and "/" not in (objective or ""):
        unknown = unknown_name("objective", objective, PLAYED)
        raise UsageError(f"{unknown}; or a key of the log, such as game/touches_per_minute")
    for run in runs:
        outcome = jobs.ask((JobRequest if is_logged else ProbeRequest)(run))
        if outcome.cause is not None:
            raise UsageError(outcome.cause) if outcome.is_mistake else TrainingError(f"the env failed: {outcome.cause}")
        objective = objective or outcome.objectives[0]
        if not is_logged and objective not in outcome.objectives:
            known = " or ".join(outcome.objectives)
            raise UsageError(f"--objective: {run.env_id} has no {objective}. Give {known}, or a key of the log.")
    if options.target is not None and not is_logged and objective != RETURN and not 0 <= options.target <= 1:
        raise UsageError(f"--target: {objective} is from 0 to 1, so it cannot reach {options.target:g}")
    return str(objective)


def settings_of_a_job(
    current: RunSettings, entry: Mapping[str, Any], goal: Objective, threads: int | None
) -> dict[str, Any]:
    """A job has its share of the cores, and runs the training's own evaluations only where something reads them."""
    changes: dict[str, Any] = {key: threads for key in ("num_threads", "n_workers") if entry.get(key) is None}
    watched = [goal.objective, *(stage.until.metric or "" for stage in current.stages if stage.until)]
    if not any(key.startswith("eval/") for key in watched):
        changes["eval_freq"] = 0
    elif goal.unit == "steps" and goal.objective.startswith("eval/"):
        changes["eval_freq"] = max(1, int(goal.budget) // goal.n_evaluations)
    return changes
