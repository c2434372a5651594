"""Takes a plan to the other ranks, which have the user's code but none of the run's files."""

import pickle
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import cloudpickle

from rlgym_sb3.errors import UsageError
from rlgym_sb3.harness.env_sources import import_packages, resolve_env
from rlgym_sb3.harness.ranks.link import Link
from rlgym_sb3.importing import searching

if TYPE_CHECKING:
    from rlgym_sb3.harness.plan import Plan


class Parcel(NamedTuple):
    """Functions travel by name, so it says where rank 0 found them."""

    plan: bytes
    env: str
    packages: list[str]
    working_folder: str
    python_path: list[str]

    @classmethod
    def of(cls, plan: "Plan") -> "Parcel":
        try:
            packed = cloudpickle.dumps(replace(plan, checkpoint=None, inheritance=None, teacher=None))
        except (pickle.PicklingError, TypeError) as error:
            raise UsageError(f"{plan.record.env} cannot be sent to the other ranks: {error}") from error
        return cls(packed, plan.record.env, plan.settings.gym_packages, plan.record.working_folder, sys.path)

    def open(self) -> "Plan":
        home = Path(self.working_folder) if Path(self.working_folder).is_dir() else Path.cwd()
        sys.path += [own for own in (str(home), *self.python_path) if own not in sys.path and Path(own).is_dir()]
        with searching(home):
            import_packages(self.packages)
            with suppress(UsageError):  # This is only for what it imports, and a task's file need not be here.
                resolve_env(self.env)
        try:
            plan: Plan = pickle.loads(self.plan)
        except (ImportError, AttributeError) as error:
            raise UsageError(f"every machine needs the code of {self.env}: {error}") from error
        plan.record.working_folder = str(home)
        return plan


def send_plan(link: Link, plan: "Plan") -> None:
    link.ask(Parcel.of(plan))
    link.answers()


def take_plan(link: Link, parcel: Parcel) -> "Plan":
    link.owe_answer()
    plan = parcel.open()
    link.answer(None)
    return plan
