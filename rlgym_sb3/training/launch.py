"""Opens a new run or an old one, and trains it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from rlgym_sb3.common.atomic_files import writing
from rlgym_sb3.common.atomic_folders import clear_drafts
from rlgym_sb3.common.credentials import with_placeholders
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.importing import locate, searching
from rlgym_sb3.tasks.files import record_task, stored_task
from rlgym_sb3.tasks.task import Task
from rlgym_sb3.training.checkpoints.checkpoint import Checkpoint
from rlgym_sb3.training.checkpoints.manager import CheckpointManager
from rlgym_sb3.training.checkpoints.rollback import make_way
from rlgym_sb3.training.config.entries import names_a_module
from rlgym_sb3.training.distributed import restarts
from rlgym_sb3.training.distributed.connection import Connection
from rlgym_sb3.training.distributed.follower import follow
from rlgym_sb3.training.logs.console import TrainingConsole
from rlgym_sb3.training.runs.folder import RunFolder, as_yaml
from rlgym_sb3.training.runs.hardware import describe_machine
from rlgym_sb3.training.runs.project import marks_of, relative, sources_in_use, task_files
from rlgym_sb3.training.runs.reopening import find_run, record_now
from rlgym_sb3.training.runs.resume import plan_resume
from rlgym_sb3.training.runs.run_config import RunConfig
from rlgym_sb3.training.trainer import Trainer


@dataclass(frozen=True)
class Launch:
    console: TrainingConsole
    arguments: Mapping[str, Any]
    """The command's, for args.yml."""
    print_config: bool = False
    reset_reward_norm: bool = False
    warm_up_critic: int = 0
    callbacks: Sequence[BaseCallback] = ()

    def start(self, make_plan: Callable[[], RunConfig], log_folder: Path, has_uuid: bool = False) -> Path:
        """Returns the run's folder or, if it only prints, the one that it would go in."""
        return self._as_one_job(lambda: self._start(make_plan(), log_folder, has_uuid), is_repeatable=False)

    def resume(
        self, path: Path, rollback: int | str | None, given: Mapping[str, Any], flags: Mapping[str, Any]
    ) -> Path:
        """:param given: The `algo`, `env`, `seed` and `conf_file` of the command, where it has them."""
        acts_once = rollback is not None or path.suffix == ".zip" or self.reset_reward_norm or self.warm_up_critic
        return self._as_one_job(lambda: self._resume(path, rollback, given, flags), is_repeatable=not acts_once)

    def _as_one_job(self, train: Callable[[], Path], is_repeatable: bool) -> Path:
        """Under torchrun, only rank 0 calls `train`."""
        if (link := Connection.joined()) is None:
            return self._unless_restarted(train, is_repeatable)
        with link.sharing_failure():
            if link.rank.index:
                return follow(link)
            link.end(folder := self._unless_restarted(train, is_repeatable))
            return folder

    def _unless_restarted(self, train: Callable[[], Path], is_repeatable: bool) -> Path:
        if (run := restarts.run_before_restart(self.arguments, is_repeatable)) is None:
            return train()
        self.console.say(f"torchrun has restarted this job, which goes on with {run}")
        # The run has stored what the flags set, and has its rollback and any reset behind it.
        return replace(self, reset_reward_norm=False, warm_up_critic=0)._resume(run, None, {}, {})

    def _start(self, plan: RunConfig, log_folder: Path, has_uuid: bool) -> Path:
        if self.print_config:
            _print(plan)
            return log_folder
        with ExitStack() as stack:

            def open_folder() -> RunFolder:
                folder = RunFolder.create(
                    log_folder, plan.record.algo, plan.env_id, lambda own: self._store(plan, own), has_uuid
                )
                stack.enter_context(folder.locked())
                return folder

            return self._run(plan, open_folder)

    def _resume(
        self, path: Path, rollback: int | str | None, given: Mapping[str, Any], flags: Mapping[str, Any]
    ) -> Path:
        folder = find_run(path)
        with ExitStack() as stack:
            if not self.print_config:
                stack.enter_context(folder.locked())
            record, checkpoints = record_now(folder, given), CheckpointManager(folder, folder.aside)
            checkpoint = latest = checkpoints.latest()
            if path.expanduser().resolve() != folder.path:
                if path.suffix != ".zip":
                    raise UsageError(f"{path} is neither the run nor a checkpoint of it. The run is {folder.path}.")
                if rollback is not None:
                    raise UsageError("a checkpoint after --resume is a rollback already: name the run, or leave it out")
                checkpoint = Checkpoint(path.expanduser().resolve())
            elif rollback is not None:
                checkpoint = checkpoints.at(rollback)
            stack.enter_context(searching(Path(record.working_folder)))
            plan = plan_resume(folder, record, checkpoint, flags)
            if self.print_config:
                _print(plan)
                return folder.path
            if plan.steps >= plan.end:
                done = plan.steps - record.first_step
                self.console.say(f"{folder.path} has trained {done:,} steps, which is its budget. Extend it with -n.")
                return folder.path

            def open_folder() -> RunFolder:
                try:
                    clear_drafts(folder)
                    make_way(folder, plan, latest)
                except OSError as error:
                    raise UsageError(f"cannot make way in {folder.path} for the training to go on: {error}") from None
                self._store(plan, folder)
                return folder

            return self._run(plan, open_folder)

    def _run(self, plan: RunConfig, open_folder: Callable[[], RunFolder]) -> Path:
        def open_and_remember() -> RunFolder:
            restarts.remember(self.arguments, (folder := open_folder()).path)
            return folder

        experiment = Trainer(plan, self.console, self.callbacks, Connection.joined())
        return experiment.run(open_and_remember, self.reset_reward_norm, self.warm_up_critic).path

    def _store(self, plan: RunConfig, folder: RunFolder) -> None:
        record, conf_file, home = plan.record, plan.record.conf_file, Path(plan.record.working_folder)
        files = task_files(record.env)
        if conf_file is not None and not names_a_module(conf_file):
            files.append(locate(conf_file))
            conf_file = relative(files[-1], folder.path)
        updates: dict[str, Any] = {
            "conf_file": conf_file,
            "working_folder": relative(home, folder.path),
            "project": marks_of(home),
            "sources": sources_in_use(home, files),
            "machines": list(dict.fromkeys([*record.machines, describe_machine(plan.settings.device)])),
        }
        with writing(folder.path):
            if isinstance(plan.source, Task):
                is_edited = folder.task_digest() not in (None, record.task_digest)
                edited = folder.file("task.yml").read_bytes() if is_edited else None
                record_task(plan.source, folder.file("task.yml"))
                if edited is not None and edited != folder.file("task.yml").read_bytes():
                    folder.set_aside_edited("task.yml", edited)
                if stored_task(plan.source) == record.task:
                    updates["task_digest"] = folder.task_digest()
            arguments = {"env_kwargs": plan.settings.env_kwargs, **self.arguments}
            folder.write_record(record.model_copy(update=updates), arguments)


def _print(plan: RunConfig) -> None:
    """As a file for --conf-file."""
    facts = "".join(f"# {note}\n" for note in (*plan.notes, *plan.changes))
    lines = as_yaml(with_placeholders(plan.settings.stored())).splitlines(keepends=True)
    print(f"{facts}{plan.env_id}:\n{''.join(f'  {line}' for line in lines)}", end="")
