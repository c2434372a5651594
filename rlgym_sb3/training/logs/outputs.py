"""Opens every log of a run."""

import os
from contextlib import ExitStack, closing
from pathlib import Path

from stable_baselines3.common.logger import KVWriter

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.training.logs.console import TrainingConsole
from rlgym_sb3.training.logs.csv_log import CsvLog
from rlgym_sb3.training.logs.episode_log import set_aside_episodes_after
from rlgym_sb3.training.logs.logger import RunLogger
from rlgym_sb3.training.logs.tensorboard_log import TensorBoardLog
from rlgym_sb3.training.logs.wandb_log import WandbLog
from rlgym_sb3.training.runs.folder import RunFolder
from rlgym_sb3.training.runs.run_config import RunConfig


def open_log(plan: RunConfig, folder: RunFolder, console: TrainingConsole, stack: ExitStack) -> RunLogger:
    """Goes on from the plan's step count, and sets aside the rows that come after it.

    :param stack: Closes the outputs.
    """
    settings, aside = plan.settings, folder.aside
    board: os.PathLike[str] = folder
    if settings.tensorboard_log:
        root = Path(plan.record.working_folder, Path(settings.tensorboard_log).expanduser())
        board = _BoardFolder(root, folder, plan)
    outputs: list[KVWriter] = [stack.enter_context(closing(console))]
    try:
        set_aside_episodes_after(plan.steps, Path(folder), aside, console.say)
        outputs.append(stack.enter_context(closing(CsvLog(folder, plan.steps, aside, console.say))))
        outputs.append(stack.enter_context(closing(TensorBoardLog(board, plan.steps))))
    except OSError as error:
        raise UsageError(f"cannot write the logs in {error.filename or Path(folder)}: {error.strerror}") from None
    if settings.track:
        config = {key: getattr(plan.record, key) for key in ("algo", "env", "seed", "versions")} | settings.stored()
        wandb = WandbLog(folder, plan.record.tracking_id, config, settings.wandb)
        outputs.append(stack.enter_context(closing(wandb)))
    return RunLogger(folder, outputs)


class _BoardFolder:
    """A run's folder within `tensorboard_log`. It has the run's present name, and is made when it is asked for.

    Runs of other log folders, and a study's trials, can have that name too. A later one adds its id.
    """

    def __init__(self, root: Path, run: RunFolder, plan: RunConfig) -> None:
        self._root, self._run, self._id = root, run, plan.record.tracking_id
        self._chosen: dict[Path, Path] = {}
        self._is_resumed = plan.checkpoint is not None

    def __fspath__(self) -> str:
        run = Path(self._run)
        if (usual := self._root / run.parent.name / run.name) not in self._chosen:
            with_id = usual.with_name(f"{run.name}_{self._id}")
            may_be_ours = (self._is_resumed and not self._chosen) or usual.resolve() == run.resolve()
            is_taken = with_id.exists() or (not may_be_ours and any(usual.glob("events.out.*")))
            self._chosen[usual] = with_id if is_taken else usual
        self._chosen[usual].mkdir(parents=True, exist_ok=True)
        return str(self._chosen[usual])
