"""Opens a new run or an old one, and hands it to a `Trainer`."""

import platform
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from stable_baselines3.common.callbacks import BaseCallback

from rlgym_sb3 import _core
from rlgym_sb3.agents.storage.checkpoints import choose_checkpoint
from rlgym_sb3.common.atomic_files import writing
from rlgym_sb3.common.atomic_folders import clear_drafts
from rlgym_sb3.common.credentials import with_placeholders
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.importing import locate, searching
from rlgym_sb3.common.printable import printable
from rlgym_sb3.common.torch_threads import torch_threads
from rlgym_sb3.tasks.saving import record_task, stored_task
from rlgym_sb3.tasks.task import Task
from rlgym_sb3.training.checkpoints.checkpoint import Checkpoint
from rlgym_sb3.training.checkpoints.manager import prepare_for_resume
from rlgym_sb3.training.config.entries import names_a_module
from rlgym_sb3.training.distributed import torchrun
from rlgym_sb3.training.distributed.connection import Connection
from rlgym_sb3.training.distributed.follower import follow
from rlgym_sb3.training.distributed.rank import Rank
from rlgym_sb3.training.logs.console import TrainingConsole
from rlgym_sb3.training.logs.wandb_log import import_wandb
from rlgym_sb3.training.runs.folder import RunFolder, as_yaml
from rlgym_sb3.training.runs.record import marks_of, relative, sources_in_use, task_files
from rlgym_sb3.training.runs.reopening import find_run, record_now
from rlgym_sb3.training.runs.resume import plan_resume
from rlgym_sb3.training.runs.run_config import RunConfig
from rlgym_sb3.training.trainer import Trainer


@dataclass(frozen=True)
class LaunchOptions:
    """What a command asks of one launch, as opposed to the settings, which the run keeps."""

    console: TrainingConsole
    arguments: Mapping[str, Any]
    """The command's, for args.yml."""
    print_config: bool = False
    reset_reward_norm: bool = False
    warm_up_critic: int = 0
    callbacks: Sequence[BaseCallback] = ()
    connection: Connection | None = None
    """To the other ranks. It is set here under torchrun."""


def start_run(
    options: LaunchOptions, make_config: Callable[[], RunConfig], log_folder: Path, has_uuid: bool = False
) -> Path:
    """Train a new run. Returns its folder or, if the settings are only printed, the one that it would go in."""
    return _as_one_job(options, lambda job: _start(job, make_config(), log_folder, has_uuid), is_repeatable=False)


def resume_run(
    options: LaunchOptions, path: Path, rollback: int | str | None, given: Mapping[str, Any], flags: Mapping[str, Any]
) -> Path:
    """Go on with the run, or from the checkpoint, at `path`. Returns the run's folder.

    :param given: The `algo`, `env`, `seed` and `conf_file` of the command, where it has them.
    :param flags: The settings that the command changes.
    """
    acts_once = rollback is not None or path.suffix == ".zip" or options.reset_reward_norm or options.warm_up_critic
    return _as_one_job(options, lambda job: _resume(job, path, rollback, given, flags), is_repeatable=not acts_once)


def _start(options: LaunchOptions, config: RunConfig, log_folder: Path, has_uuid: bool) -> Path:
    if options.print_config:
        _print(config)
        return log_folder
    with ExitStack() as stack:

        def open_folder() -> RunFolder:
            store = partial(_store, config, arguments=options.arguments)
            folder = RunFolder.create(log_folder, config.record.algo, config.env_id, store, has_uuid)
            stack.enter_context(folder.locked())
            return folder

        return _train(options, config, open_folder)


def _resume(
    options: LaunchOptions, path: Path, rollback: int | str | None, given: Mapping[str, Any], flags: Mapping[str, Any]
) -> Path:
    folder = find_run(path)
    with ExitStack() as stack:
        if not options.print_config:
            stack.enter_context(folder.locked())
        record = record_now(folder, given)
        checkpoint = latest = Checkpoint.latest_of(folder)
        if path.expanduser().resolve() != folder.path:
            if path.suffix != ".zip":
                raise UsageError(f"{path} is neither the run nor a checkpoint of it. The run is {folder.path}.")
            if rollback is not None:
                raise UsageError("a checkpoint after --resume is a rollback already: name the run, or leave it out")
            checkpoint = Checkpoint(path.expanduser().resolve())
        elif rollback is not None:
            checkpoint = Checkpoint(choose_checkpoint(folder.path, rollback))
        stack.enter_context(searching(Path(record.working_folder)))
        config = plan_resume(folder, record, checkpoint, flags)
        if options.print_config:
            _print(config)
            return folder.path
        if config.steps >= config.end:
            done = config.steps - record.first_step
            options.console.say(f"{folder.path} has trained {done:,} steps, which is its budget. Extend it with -n.")
            return folder.path
        return continue_run(options, folder, config, latest)


def continue_run(options: LaunchOptions, folder: RunFolder, config: RunConfig, latest: Checkpoint | None) -> Path:
    """Train in a folder that is locked. It is a rollback unless `latest` is the config's checkpoint."""

    def open_folder() -> RunFolder:
        try:
            clear_drafts(folder)
            prepare_for_resume(folder, config, latest)
        except OSError as error:
            raise UsageError(f"cannot make way in {folder.path} for the training to go on: {error}") from None
        _store(config, folder, options.arguments)
        return folder

    return _train(options, config, open_folder)


def _train(options: LaunchOptions, config: RunConfig, open_folder: Callable[[], RunFolder]) -> Path:
    def open_and_remember() -> RunFolder:
        torchrun.remember(options.arguments, (folder := open_folder()).path)
        return folder

    settings, connection = config.settings, options.connection
    if settings.track:
        import_wandb(settings.wandb)
    with ExitStack() as stack:
        if connection is not None:
            stack.enter_context(connection.rank.sharing_cores(settings.num_threads))
        else:  # torch itself counts the machine's cores, and not those that a container allows.
            usual = min(torch.get_num_threads(), _core.usable_cores())
            stack.enter_context(torch_threads(settings.num_threads or usual))
        trainer = stack.enter_context(closing(Trainer(config, connection)))
        if options.reset_reward_norm:
            trainer.reset_reward_norm()
        if options.warm_up_critic:
            trainer.warm_up_critic(options.warm_up_critic)
        return trainer.run(open_and_remember, options.console, options.callbacks).path


def _as_one_job(options: LaunchOptions, train: Callable[[LaunchOptions], Path], is_repeatable: bool) -> Path:
    """Under torchrun, only rank 0 calls `train`, and after a restart it resumes in place of that."""
    connection = Connection(rank) if (rank := Rank.from_environment()) and rank.size > 1 else None
    options = replace(options, connection=connection)
    with connection.sharing_failure() if connection else nullcontext():
        if connection and connection.rank.index:
            return follow(connection)
        if run := torchrun.run_before_restart(options.arguments, is_repeatable):
            options.console.say(f"torchrun has restarted this job, which goes on with {run}")
            # The run has stored what the flags set, and has its rollback and any reset behind it.
            folder = _resume(replace(options, reset_reward_norm=False, warm_up_critic=0), run, None, {}, {})
        else:
            folder = train(options)
        if connection:
            connection.end(folder)
        return folder


def _store(config: RunConfig, folder: RunFolder, arguments: Mapping[str, Any]) -> None:
    record, conf_file, home = config.record, config.record.conf_file, Path(config.record.working_folder)
    files = task_files(record.env)
    if conf_file is not None and not names_a_module(conf_file):
        files.append(locate(conf_file))
        conf_file = relative(files[-1], folder.path)
    updates: dict[str, Any] = {
        "conf_file": conf_file,
        "working_folder": relative(home, folder.path),
        "project": marks_of(home),
        "sources": sources_in_use(home, files),
        "machines": list(dict.fromkeys([*record.machines, describe_machine(config.settings.device)])),
    }
    with writing(folder.path):
        if isinstance(config.source, Task):
            is_edited = folder.task_digest() not in (None, record.task_digest)
            edited = folder.file("task.yml").read_bytes() if is_edited else None
            record_task(config.source, folder.file("task.yml"))
            if edited is not None and edited != folder.file("task.yml").read_bytes():
                folder.set_aside_edited("task.yml", edited)
            if stored_task(config.source) == record.task:
                updates["task_digest"] = folder.task_digest()
        arguments = {"env_kwargs": config.settings.env_kwargs, **arguments}
        folder.write_record(record.model_copy(update=updates), arguments)


def _print(config: RunConfig) -> None:
    """As a file for --conf-file. It is all ASCII, since Windows redirects output in a code page."""
    facts = "".join(f"# {printable(note, 'ascii')}\n" for note in (*config.notes, *config.changes))
    lines = as_yaml(with_placeholders(config.settings.stored())).splitlines(keepends=True)
    name = as_yaml({config.env_id: None}).removesuffix(" null\n")
    print(f"{facts}{name}\n{''.join(f'  {line}' for line in lines)}", end="")


def describe_machine(device: str) -> str:
    # Older releases of torch do not name the processor.
    capabilities = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
    processor = capabilities.get("cpu_name") or platform.machine()
    cores = _core.usable_cores()
    words = [f"{cores} core{'s' * (cores > 1)} of {processor}"]
    if device.startswith(("auto", "cuda")) and torch.cuda.is_available():
        words.append(torch.cuda.get_device_name(int(device.partition(":")[2] or 0)))
    if (rank := Rank.from_environment()) and rank.size > 1:
        words.append(f"{rank.size} ranks")
    return ", ".join([*words, platform.system()])
