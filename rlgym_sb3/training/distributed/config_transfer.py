"""Takes a plan to the other ranks, which have the user's code but none of the run's files."""

import pickle
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import cloudpickle

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.importing import searching
from rlgym_sb3.training.distributed.connection import Connection
from rlgym_sb3.training.env_names import import_packages, resolve_env

if TYPE_CHECKING:
    from rlgym_sb3.training.runs.run_config import RunConfig


class ConfigMessage(NamedTuple):
    """Functions travel by name, so it says where rank 0 found them."""

    plan: bytes
    env: str
    packages: list[str]
    working_folder: str
    python_path: list[str]

    @classmethod
    def of(cls, plan: "RunConfig") -> "ConfigMessage":
        try:
            packed = cloudpickle.dumps(replace(plan, checkpoint=None, warm_start=None, teacher=None))
        except (pickle.PicklingError, TypeError) as error:
            raise UsageError(f"{plan.record.env} cannot be sent to the other ranks: {error}") from error
        return cls(packed, plan.record.env, plan.settings.gym_packages, plan.record.working_folder, sys.path)

    def open(self) -> "RunConfig":
        home = Path(self.working_folder) if Path(self.working_folder).is_dir() else Path.cwd()
        sys.path += [own for own in (str(home), *self.python_path) if own not in sys.path and Path(own).is_dir()]
        with searching(home):
            import_packages(self.packages)
            with suppress(UsageError):  # This is only for what it imports, and a task's file need not be here.
                resolve_env(self.env)
        try:
            plan: RunConfig = pickle.loads(self.plan)
        except (ImportError, AttributeError) as error:
            raise UsageError(f"every machine needs the code of {self.env}: {error}") from error
        plan.record.working_folder = str(home)
        return plan


def send_plan(link: Connection, plan: "RunConfig") -> None:
    link.ask(ConfigMessage.of(plan))
    link.answers()


def take_plan(link: Connection, parcel: ConfigMessage) -> "RunConfig":
    link.owe_answer()
    plan = parcel.open()
    link.answer(None)
    return plan
