"""Opens every log of a run."""

from contextlib import ExitStack, closing
from pathlib import Path

from stable_baselines3.common.logger import KVWriter

from rlgym_sb3.errors import UsageError
from rlgym_sb3.harness.plan import Plan
from rlgym_sb3.harness.run_folder import RunFolder
from rlgym_sb3.harness.tracking.console import TrainingConsole
from rlgym_sb3.harness.tracking.csv_log import CsvLog
from rlgym_sb3.harness.tracking.episode_log import drop_episodes_after
from rlgym_sb3.harness.tracking.logger import RunLogger, TensorBoardLog
from rlgym_sb3.harness.tracking.wandb_log import WandbLog
from rlgym_sb3.set_aside import SetAside


def open_log(plan: Plan, folder: RunFolder, aside: SetAside, console: TrainingConsole, stack: ExitStack) -> RunLogger:
    """:param stack: Closes the outputs."""
    settings, path = plan.settings, folder.path
    board = path
    if settings.tensorboard_log:
        board = Path(
            plan.record.working_folder, Path(settings.tensorboard_log).expanduser(), path.parent.name, path.name
        )
    outputs: list[KVWriter] = [stack.enter_context(closing(console))]
    try:
        drop_episodes_after(plan.steps, path)
        outputs.append(CsvLog(path / "progress.csv", plan.steps))
        outputs.append(stack.enter_context(closing(TensorBoardLog(board, plan.steps))))
    except OSError as error:
        raise UsageError(f"cannot write the logs in {error.filename}: {error.strerror}") from None
    if settings.track:
        config = {key: getattr(plan.record, key) for key in ("algo", "env", "seed", "versions")} | settings.stored()
        outputs.append(stack.enter_context(closing(WandbLog(path, plan.record.tracking_id, config, settings.wandb))))
    return RunLogger(path, outputs)
