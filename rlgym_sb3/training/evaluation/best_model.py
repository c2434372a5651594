"""The files of the best model so far, which are replaced together or not at all."""

import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, NonNegativeInt

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.storage.checkpoints import BEST_FILE
from rlgym_sb3.agents.storage.models import open_agent
from rlgym_sb3.agents.storage.writing import SETTINGS_FILE, write_agent
from rlgym_sb3.common.atomic_files import SetAside, replace_patiently
from rlgym_sb3.common.atomic_folders import recover
from rlgym_sb3.common.errors import UntrustedCodeError, UsageError
from rlgym_sb3.common.yaml_file import read_yaml
from rlgym_sb3.training.evaluation.conditions import Conditions
from rlgym_sb3.training.evaluation.json_files import read_json, write_json

_AGENT = "best_model.agent"
_NORMALIZER = "best_model_vecnormalize.pkl"
_RECORD = "best_model.json"

WriteModel = Callable[[Path, Path], None]
"""Takes the places of the model and of its VecNormalize."""


class BestModelRecord(BaseModel):
    """best_model.json"""

    steps: int
    merit: list[float] = []
    """The rating, or any success rate and then the return. Empty where it is not known."""
    margin: float | None = None
    """Half of the return's 95% interval."""
    seed: list[NonNegativeInt] = []
    """That of the episodes that measured the merit."""
    conditions: Conditions | None = None
    training: str | None = None
    """The training that may overwrite it. Any other sets it aside."""


class BestModel:
    """:param say: Tells the user what has been set aside."""

    def __init__(self, folder: os.PathLike[str], training: str, say: Callable[[str], None]) -> None:
        self._folder, self._training, self._say = folder, training, say
        self.agent: Agent | None = None
        self.record = BestModelRecord(steps=0)
        self._arriving: tuple[Agent, BestModelRecord] | None = None

    def open(self, aside: SetAside, last_step: float) -> None:
        """:param last_step: A best model of more steps belongs to a part of the training that was abandoned."""
        self.settle()
        self.agent, record = None, read_json(self._path(_RECORD), BestModelRecord)
        try:
            self.agent = _read(self._path(BEST_FILE))
        except UntrustedCodeError:
            raise
        except UsageError as error:
            if self._move(aside, BEST_FILE, _AGENT, _NORMALIZER, _RECORD):
                warnings.warn(f"The best model is kept in {aside.name}, and a new one begins: {error}", stacklevel=2)
            return
        if record is None or record.steps != self.agent.steps:
            if self._move(aside, _RECORD):
                warnings.warn(
                    f"{_RECORD} does not describe {BEST_FILE}, which will be measured again. "
                    f"It is kept in {aside.name}.",
                    stacklevel=2,
                )
            record = BestModelRecord(steps=self.agent.steps)
        self.record = record
        if record.steps > last_step:
            self.update_record(training=None)

    def update_record(self, **changes: Any) -> None:
        """Changes the record of the model that is there."""
        write_json(self._path(_RECORD), record := self.record.model_copy(update=changes))
        self.record = record

    def set_aside(self, reason: str, aside: SetAside | None = None) -> None:
        self.agent, aside = None, aside or SetAside(self._folder)
        if self._move(aside, BEST_FILE, _AGENT, _NORMALIZER, _RECORD):
            place = Path(self._folder, aside.name or "")
            self._say(f"The best model of {self.record.steps:,} steps is kept in {place}: {reason}.")

    def replace(self, agent: Agent, write_model: WriteModel, **fields: Any) -> None:
        """The other files wait under hidden names for the agent, whose arrival decides which model is the best."""
        new = BestModelRecord(steps=agent.steps, training=self._training, **fields)
        self._arriving = agent, new
        try:
            write_model(self._next(BEST_FILE), self._next(_NORMALIZER))
            if self.agent is None or self.record.training != self._training or self.record.steps >= new.steps:
                self.set_aside("this training has found a better one")
            write_json(self._next(_RECORD), new)
            write_agent(agent, self._path(_AGENT))
        finally:
            self.settle()

    def settle(self) -> None:
        """Finishes a replacement whose agent has arrived, and drops any other."""
        if self._has_arrived():
            self.agent, self.record = self._arriving or (self.agent, self.record)
            for name in (_NORMALIZER, BEST_FILE, _RECORD):
                if self._next(name).exists():
                    replace_patiently(self._next(name), self._path(name))
        for name in (_RECORD, BEST_FILE, _NORMALIZER):
            self._next(name).unlink(missing_ok=True)
        self._arriving = None

    def _has_arrived(self) -> bool:
        recover(self._path(_AGENT))
        if waiting := read_json(self._next(_RECORD), BestModelRecord):
            with suppress(UsageError, LookupError, TypeError):
                return bool(read_yaml(self._path(_AGENT) / SETTINGS_FILE)["steps"] == waiting.steps)
        return False

    def _move(self, aside: SetAside, *names: str) -> bool:
        """Returns whether there was anything."""
        return bool([aside.move(path) for name in names if (path := self._path(name)).exists()])

    def _path(self, name: str) -> Path:
        return Path(self._folder, name)

    def _next(self, name: str) -> Path:
        return Path(self._folder, f".next.{name}")


def _read(file: Path) -> Agent:
    """With the weights of the zip file, whatever has become of the files beside it."""
    if not file.exists():
        raise UsageError(f"there is no {file.name}")
    return open_agent(file.absolute())
