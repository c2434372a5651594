"""Opens a new run or an old one, and trains it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from rlgym_sb3.errors import UsageError
from rlgym_sb3.harness.checkpoints.checkpoint import Checkpoint
from rlgym_sb3.harness.checkpoints.shelf import Shelf
from rlgym_sb3.harness.config.entries import names_a_module
from rlgym_sb3.harness.experiment import Experiment
from rlgym_sb3.harness.machine import describe_machine
from rlgym_sb3.harness.plan import Plan
from rlgym_sb3.harness.ranks import restarts
from rlgym_sb3.harness.ranks.follower import follow
from rlgym_sb3.harness.ranks.link import Link
from rlgym_sb3.harness.resuming import plan_resume
from rlgym_sb3.harness.run_folder import Record, RunFolder, as_yaml
from rlgym_sb3.harness.tracking.console import TrainingConsole
from rlgym_sb3.importing import searching
from rlgym_sb3.tasks.files import record_task, stored_task
from rlgym_sb3.tasks.task import Task


@dataclass(frozen=True)
class Launch:
    console: TrainingConsole
    arguments: Mapping[str, Any]
    """The command's, for args.yml."""
    print_config: bool = False
    reset_reward_norm: bool = False
    warm_up_critic: int = 0
    callbacks: Sequence[BaseCallback] = ()

    def start(self, make_plan: Callable[[], Plan], log_folder: Path, has_uuid: bool = False) -> Path:
        """Returns the run's folder or, if it only prints, the one that it would go in."""
        return self._as_one_job(lambda: self._start(make_plan(), log_folder, has_uuid), is_repeatable=False)

    def resume(
        self, path: Path, rollback: int | str | None, given: Mapping[str, Any], flags: Mapping[str, Any], trust: bool
    ) -> Path:
        """:param given: The `algo`, `env`, `seed` and `conf_file` of the command, where it has them."""
        acts_once = rollback is not None or path.suffix == ".zip" or self.reset_reward_norm or self.warm_up_critic
        return self._as_one_job(lambda: self._resume(path, rollback, given, flags, trust), is_repeatable=not acts_once)

    def _as_one_job(self, train: Callable[[], Path], is_repeatable: bool) -> Path:
        """Under torchrun, only rank 0 calls `train`."""
        if (link := Link.joined()) is None:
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
        return replace(self, reset_reward_norm=False, warm_up_critic=0)._resume(run, None, {}, {}, trust=False)

    def _start(self, plan: Plan, log_folder: Path, has_uuid: bool) -> Path:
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
        self, path: Path, rollback: int | str | None, given: Mapping[str, Any], flags: Mapping[str, Any], trust: bool
    ) -> Path:
        folder = RunFolder.find(path)
        with ExitStack() as stack:
            if not self.print_config:
                stack.enter_context(folder.locked())
            record, shelf = _record_now(folder, given), Shelf(folder.path)
            if path.expanduser().resolve() != folder.path:
                if path.suffix != ".zip":
                    raise UsageError(f"{path} is neither the run nor a checkpoint of it. The run is {folder.path}.")
                if rollback is not None:
                    raise UsageError("a checkpoint after --resume is a rollback already: name the run, or leave it out")
                checkpoint: Checkpoint | None = Checkpoint(path.expanduser().resolve())
            else:
                checkpoint = shelf.latest() if rollback is None else shelf.at(rollback)
            stack.enter_context(searching(Path(record.working_folder)))
            plan = plan_resume(folder, record, checkpoint, flags, trust)
            if self.print_config:
                _print(plan)
                return folder.path
            if plan.steps >= plan.end:
                done = plan.steps - record.first_step
                self.console.say(f"{folder.path} has trained {done:,} steps, which is its budget. Extend it with -n.")
                return folder.path

            def open_folder() -> RunFolder:
                if checkpoint is not None and (aside := shelf.go_back_to(checkpoint)):
                    plan.changes.append(f"rolled back, with the later checkpoints in {aside.name}")
                self._store(plan, folder)
                return folder

            return self._run(plan, open_folder)

    def _run(self, plan: Plan, open_folder: Callable[[], RunFolder]) -> Path:
        def open_and_remember() -> RunFolder:
            restarts.remember(self.arguments, (folder := open_folder()).path)
            return folder

        experiment = Experiment(plan, self.console, self.callbacks, Link.joined())
        return experiment.run(open_and_remember, self.reset_reward_norm, self.warm_up_critic).path

    def _store(self, plan: Plan, folder: RunFolder) -> None:
        record, conf_file = plan.record, plan.record.conf_file
        if conf_file is not None and not names_a_module(conf_file):
            conf_file = folder.relative(Path(conf_file).expanduser())
        updates: dict[str, Any] = {
            "conf_file": conf_file,
            "working_folder": folder.relative(Path(record.working_folder)),
        }
        updates["machines"] = list(dict.fromkeys([*record.machines, describe_machine(plan.settings.device)]))
        if isinstance(plan.source, Task):
            record_task(plan.source, folder.file("task.yml"))
            if stored_task(plan.source) == record.task:
                updates["task_digest"] = folder.task_digest()
        folder.write_record(
            record.model_copy(update=updates), {"env_kwargs": plan.settings.env_kwargs, **self.arguments}
        )


def _record_now(folder: RunFolder, given: Mapping[str, Any]) -> Record:
    """With absolute paths, and with what the command gives."""
    record = folder.read_record()
    for key in ("algo", "seed"):
        if given.get(key) not in (None, getattr(record, key)):
            raise UsageError(
                f"the run's {key} is {getattr(record, key)}. For another, start a new run from it with -i."
            )
    home = (folder.path / record.working_folder).resolve()
    record.working_folder = str(home if home.is_dir() else Path.cwd())
    if record.conf_file is not None and "/" in record.conf_file:
        record.conf_file = str((folder.path / record.conf_file).resolve())
    if (conf_file := given.get("conf_file")) is not None:
        record.conf_file = conf_file if names_a_module(conf_file) else str(Path(conf_file).expanduser().resolve())
        if not names_a_module(conf_file) and not Path(record.conf_file).is_file():
            raise UsageError(f"{conf_file}: No such file")
    if (env := given.get("env")) not in (None, record.env):
        record.env, record.working_folder, record.task = env, str(Path.cwd()), None
    return record


def _print(plan: Plan) -> None:
    """As a file for --conf-file."""
    facts = "".join(f"# {note}\n" for note in (*plan.notes, *plan.changes))
    lines = as_yaml(plan.settings.stored()).splitlines(keepends=True)
    print(f"{facts}{plan.env_id}:\n{''.join(f'  {line}' for line in lines)}", end="")
