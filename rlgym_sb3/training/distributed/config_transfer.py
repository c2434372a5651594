"""Takes a run's config to the other ranks, which have the user's code but none of the run's files."""

import pickle
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.importing import searching
from rlgym_sb3.common.pickling import ByValuePickler, CloudpickleWrapper, OpeningError
from rlgym_sb3.training.distributed.connection import Connection
from rlgym_sb3.training.env_names import import_packages, resolve_env

if TYPE_CHECKING:
    from rlgym_sb3.training.runs.run_config import RunConfig


class ConfigMessage(NamedTuple):
    """Functions travel by name, so it says where rank 0 found them."""

    config: "CloudpickleWrapper[RunConfig]"
    env: str
    packages: list[str]
    working_folder: str
    python_path: list[str]

    @classmethod
    def of(cls, config: "RunConfig") -> "ConfigMessage":
        try:
            packed = ByValuePickler().pack(replace(config, checkpoint=None, warm_start=None, teacher=None))
        except (pickle.PicklingError, TypeError) as error:
            raise UsageError(f"{config.record.env} cannot be sent to the other ranks: {error}") from error
        return cls(packed, config.record.env, config.settings.gym_packages, config.record.working_folder, sys.path)

    def open(self) -> "RunConfig":
        home = Path(self.working_folder) if Path(self.working_folder).is_dir() else Path.cwd()
        sys.path += [path for path in (str(home), *self.python_path) if path not in sys.path and Path(path).is_dir()]
        with searching(home):
            import_packages(self.packages)
            with suppress(UsageError):  # This is only for what it imports, and a task's file need not be here.
                resolve_env(self.env)
        try:
            config = self.config.open()
        except OpeningError as error:
            raise UsageError(f"every machine needs the code of {self.env}: {error.__cause__}") from error.__cause__
        config.record.working_folder = str(home)
        return config


def send_plan(connection: Connection, config: "RunConfig") -> None:
    connection.ask(ConfigMessage.of(config))
    connection.answers()


def take_plan(connection: Connection, message: ConfigMessage) -> "RunConfig":
    connection.owe_answer()
    config = message.open()
    connection.answer(None)
    return config
