"""Before a resume writes anything, keeps every model that it would overwrite or rotate away."""

import shutil
from contextlib import suppress
from pathlib import Path

from rlgym_sb3.agents.resolver import agent_beside
from rlgym_sb3.agents.storage.writing import SETTINGS_FILE
from rlgym_sb3.common.atomic_files import write_whole
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.yaml_file import read_yaml
from rlgym_sb3.training.checkpoints.checkpoint import Checkpoint, copy_without_replay_buffer, have_same_weights
from rlgym_sb3.training.checkpoints.manager import CheckpointManager
from rlgym_sb3.training.config.values import ENDLESS
from rlgym_sb3.training.runs.folder import RunFolder
from rlgym_sb3.training.runs.run_config import RunConfig


def make_way(folder: RunFolder, plan: RunConfig, latest: Checkpoint | None) -> None:
    """Also notes a rollback in the plan.

    :param latest: What a plain resume would have taken.
    """
    checkpoints, start = CheckpointManager(folder), plan.checkpoint
    is_rollback = start is not None and latest is not None and not _is_the_same(start, latest)

    def is_in_the_way(steps: int, file: Path) -> bool:
        if start is None or steps > plan.steps:
            return True
        return is_rollback and steps == plan.steps and not have_same_weights(file, start.file)

    if latest is not None:
        plan.branch = max(plan.branch, latest.state.branch) + is_rollback
        if is_rollback:
            plan.changes.append(f"rolled back from step {latest.state.steps:,}")
        if latest.state.steps < plan.steps:  # The best model can lie ahead, on an older branch.
            _keep_for_good(folder, latest)
    _clear_final_files(folder, plan, is_rollback)
    for steps, file in checkpoints.files():  # The latest last, so that a run in which this fails halfway still has it.
        if is_in_the_way(steps, file):
            folder.aside.move(file)
    if start is None:
        return
    if plan.changes:
        _keep_for_good(folder, start)
    if not (file := checkpoints.rotating(plan.steps)).exists():
        with write_whole(file) as draft:
            shutil.copyfile(start.file, draft)


def _is_the_same(one: Checkpoint, other: Checkpoint) -> bool:
    return one is other or (one.state.steps == other.state.steps and have_same_weights(one.file, other.file))


def _keep_for_good(folder: RunFolder, checkpoint: Checkpoint) -> None:
    if (milestone := CheckpointManager(folder).milestone(checkpoint.state.steps)).exists():
        if have_same_weights(milestone, checkpoint.file):
            return
        folder.aside.move(milestone)
    copy_without_replay_buffer(checkpoint.file, milestone)


def _clear_final_files(folder: RunFolder, plan: RunConfig, is_rollback: bool) -> None:
    """The next stop writes them again."""
    model, agent, start = folder.model_file, agent_beside(folder.model_file), plan.checkpoint
    is_undone = start is None or _steps_of(agent) > plan.steps
    if model.exists() and start is not None and not have_same_weights(model, start.file):
        try:
            final = Checkpoint(model)
        except UsageError:
            is_undone = True
        else:
            budget = final.state.settings["n_timesteps"]
            is_undone |= is_rollback or final.state.steps > plan.steps
            if not is_undone and budget != ENDLESS and final.state.steps >= plan.record.first_step + budget:
                _keep_for_good(folder, final)
    if is_undone:
        others = (agent, folder.path / "replay_buffer.pkl", folder.file("vecnormalize.pkl"))
        for file in filter(Path.exists, (model, *others)):
            if start is None or file != start.file:
                folder.aside.move(file)


def _steps_of(agent: Path) -> int:
    with suppress(UsageError, LookupError, TypeError, ValueError):
        return int(read_yaml(agent / SETTINGS_FILE)["steps"])
    return 0
