"""The arguments of `tune` that are not settings of a run. Their flags come from here, so it must not load torch."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, StrictBool, ValidationError

from rlgym_sb3 import _core
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.validation import Whole, as_usage_error
from rlgym_sb3.training.config.values import SEED_LIMIT, Count, Finite, Flag, Positive, Section, Settings

USUAL_TRIALS = 50
MOST_USUAL_STEPS = 2_000_000
"""A trial's budget where none is given, unless the entry's own is smaller."""
USUAL_BRANCHES = 4
_INTERVAL_IN_BRANCHES = 5
_ONLY_ALONG_A_RUN = {"interval", "branch_steps"}
_NOT_ALONG_A_RUN = {
    *("target", "seconds", "max_total_trials", "pruner", "n_evaluations", "n_best", "n_seeds"),
    "optimization_log_path",
}

# Each job loads torch, so a slip of a digit would fill the memory.
_MOST_JOBS_A_CORE = 2
_LONGEST_NAME = 200


def _read_jobs(count: int) -> int:
    cores = _core.usable_cores()
    if count != -1 and not 1 <= count <= _MOST_JOBS_A_CORE * cores:
        raise ValueError(f"should be -1, or from 1 to {_MOST_JOBS_A_CORE * cores} on {cores} cores, not {count}")
    return cores if count == -1 else count


def checked_name(name: object) -> str:
    if not (isinstance(name, str) and name.isprintable() and 0 < len(name) <= _LONGEST_NAME):
        raise UsageError(f"a study's name is 1 to {_LONGEST_NAME} printable characters, not {name!r:.100}")
    return name


_Number = Annotated[Whole, Field(ge=0)]
_Folder = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
_Seed = Annotated[
    Annotated[_Number, Field(lt=SEED_LIMIT)] | None, BeforeValidator(lambda seed: None if seed == -1 else seed)
]


class StudyOptions(Settings):
    model_config = ConfigDict(validate_default=True)

    objective: Annotated[str | None, Field(max_length=_LONGEST_NAME), Flag(Section.OBJECTIVE)] = None
    """`score`, `early_skill`, `success_rate`, `mean_reward` or a log key. By default the first that suits the env."""
    minimize: Annotated[StrictBool, Flag(Section.OBJECTIVE)] = False
    """Whether a lower objective is better."""
    target: Annotated[Finite | None, Flag(Section.OBJECTIVE)] = None
    """The study looks for the fewest steps, or with `seconds` the least time, in which the objective reaches this."""
    seconds: Annotated[Positive | None, Flag(Section.OBJECTIVE)] = None
    """A trial's budget in seconds of training, in place of `n_timesteps`."""

    n_trials: Annotated[_Number | None, Flag(Section.SEARCH)] = None
    """The trials of this command. By default 50, or all that `max_total_trials` leaves. Along a run, it is the
    branches of each round, and by default 4."""
    max_total_trials: Annotated[_Number | None, Flag(Section.SEARCH)] = None
    """The trials of the whole study, over all commands and machines."""
    n_jobs: Annotated[Whole, AfterValidator(_read_jobs), Flag(Section.SEARCH)] = 1
    """Trials at once, in processes that divide the cores; -1 is one a core."""
    sampler: Annotated[Literal["tpe", "random", "auto"], Flag(Section.SEARCH)] = "tpe"
    """What chooses each trial's settings. `auto` is `tpe`."""
    pruner: Annotated[Literal["median", "halving", "none"], Flag(Section.SEARCH)] = "median"
    """What stops weak trials early."""
    n_startup_trials: Annotated[_Number, Flag(Section.SEARCH)] = 10
    """The trials before `tpe` and the `median` pruner begin."""
    n_evaluations: Annotated[Annotated[Count, Field(le=1000)] | None, Flag(Section.SEARCH)] = None
    """The evaluations in each trial. By default 5, or 20 with a `target`."""
    trial_timeout: Annotated[Positive | None, Flag(Section.SEARCH, "SECONDS")] = None
    """A trial fails if it takes more seconds than this, evaluations included."""
    n_best: Annotated[Count, Field(le=100), Flag(Section.SEARCH)] = 3
    """The best trials that are trained again beside the current settings."""
    n_seeds: Annotated[_Number, Field(le=100), Flag(Section.SEARCH)] = 3
    """The fresh seeds that each of the best trials gets; 0 confirms nothing."""
    seed: Annotated[_Seed, Flag(Section.SUBJECT)] = None
    """The study's random seed. By default a new one."""

    interval: Annotated[Count, Flag(Section.ALONG_A_RUN, "STEPS")] = 50_000_000
    """The run's steps from the start of one round of branches to the next."""
    branch_steps: Annotated[Count | None, Flag(Section.ALONG_A_RUN, "STEPS")] = None
    """The steps of each branch. By default a fifth of `interval`."""

    study_name: Annotated[Annotated[str, AfterValidator(checked_name)] | None, Flag(Section.STUDY, "NAME")] = None
    """A study of this name goes on, if there is one. By default `<algo>-<env>`."""
    log_folder: Annotated[_Folder, Flag(Section.STUDY, "FOLDER", "-f")] = Path("logs")
    """The folder in which `studies/` goes."""
    optimization_log_path: Annotated[_Folder | None, Flag(Section.STUDY, "FOLDER")] = None
    """A folder in which to keep each trial's run."""
    no_optim_plots: Annotated[StrictBool, Flag(Section.STUDY)] = False
    """Whether to leave the pictures out of the report."""

    @property
    def steps_of_a_branch(self) -> int:
        return self.branch_steps or math.ceil(self.interval / _INTERVAL_IN_BRANCHES)

    def check(self, is_along_a_run: bool) -> None:
        for key in sorted(self.model_fields_set & (_NOT_ALONG_A_RUN if is_along_a_run else _ONLY_ALONG_A_RUN)):
            raise UsageError(f"--{key.replace('_', '-')} {'does not go with' if is_along_a_run else 'needs'} --resume")
        if is_along_a_run and self.n_trials in (0, 1):
            raise UsageError("--n-trials: a round needs at least 2 branches, since one has the current settings")
        if self.steps_of_a_branch > self.interval:
            raise UsageError(f"--branch-steps is a part of the --interval of {self.interval:,}, and cannot be more")

    @classmethod
    def take_from(cls, arguments: dict[str, Any]) -> "StudyOptions":
        """Removes the options from `arguments`, which leaves a run's settings."""
        try:
            return cls(**{key: arguments.pop(key) for key in cls.model_fields if key in arguments})
        except ValidationError as error:
            raise as_usage_error(error, cls) from None
