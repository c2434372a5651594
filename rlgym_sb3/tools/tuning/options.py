"""The arguments of `tune` that are not settings of a run."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StrictBool, ValidationError

from rlgym_sb3 import _core
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.validation import Whole, describe
from rlgym_sb3.training.config.values import SEED_LIMIT, Count, Finite, Positive

USUAL_TRIALS = 50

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


class Options(BaseModel):
    """`tune --help` says what each means."""

    model_config = ConfigDict(frozen=True)

    objective: Annotated[str, Field(max_length=_LONGEST_NAME)] | None
    minimize: StrictBool
    target: Finite | None
    seconds: Positive | None
    trial_timeout: Positive | None
    n_evaluations: Annotated[Count, Field(le=1000)] | None
    n_trials: _Number | None
    max_total_trials: _Number | None
    n_jobs: Annotated[Whole, AfterValidator(_read_jobs)]
    sampler: Literal["tpe", "random", "auto"]
    pruner: Literal["median", "halving", "none"]
    n_startup_trials: _Number
    n_best: Annotated[Count, Field(le=100)]
    n_seeds: Annotated[_Number, Field(le=100)]
    seed: Annotated[_Number, Field(lt=SEED_LIMIT)] | None
    study_name: Annotated[str, AfterValidator(checked_name)] | None
    log_folder: _Folder
    optimization_log_path: _Folder | None
    no_optim_plots: StrictBool

    @classmethod
    def read(cls, **arguments: Any) -> "Options":
        try:
            return cls(**arguments)
        except ValidationError as error:
            raise UsageError(describe(error, cls)) from None
