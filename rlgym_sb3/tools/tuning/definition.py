"""What a study is a study of. It is stored with the study, and every command that goes on with it must agree."""

import hashlib
import json
from pathlib import Path
from typing import Any, Literal

import optuna
from pydantic import BaseModel, ValidationError

from rlgym_sb3.common.credentials import masked
from rlgym_sb3.common.errors import UsageError, unknown_name
from rlgym_sb3.common.validation import describe, require_version
from rlgym_sb3.tools.tuning.objective import Objective
from rlgym_sb3.tools.tuning.search import OF_THE_MACHINE, Search
from rlgym_sb3.tools.tuning.space import numbered_if_secret
from rlgym_sb3.tools.tuning.storage import Storage
from rlgym_sb3.training.config.edits import differences
from rlgym_sb3.training.config.settings import displaced_by

FORMAT_VERSION = 2
ATTRIBUTE = "rlgym_sb3"

_MOST_DIFFERENCES_SHOWN = 3


class StudyDefinition(BaseModel):
    format_version: Literal[1, 2] = 2
    """Version 1 stored credentials as they were given, and no signatures."""
    algo: str
    env: str
    """As it was typed."""
    env_id: str
    goal: Objective
    settings: dict[str, Any]
    """The current ones, resolved. Credentials are masked, as they may differ between machines and over time."""
    task: dict[str, Any] | None
    space: dict[str, Any]
    start: str | None
    """What each trial starts from, as the first tuner found it."""
    start_digest: str | None
    """The same on every machine that has a copy."""
    first_step: int
    seed: int

    @classmethod
    def of(cls, search: Search, goal: Objective, seed: int) -> "StudyDefinition":
        record = search.current.record
        settings = {key: own for key, own in record.settings.items() if key not in (*OF_THE_MACHINE, "n_timesteps")}
        space = {key: own.stored() for key, own in search.space.items()}
        # Through JSON, as the stored one has been, which makes text of a schedule's step counts.
        data = json.loads(json.dumps({"settings": settings, "task": record.task, "space": space}, default=str))
        names: dict[str, Any] = {"algo": record.algo, "env": record.env, "env_id": search.current.env_id}
        start: dict[str, Any] = {"start": search.start, "start_digest": search.start and _digest(Path(search.start))}
        return cls(**names, **data, **start, goal=goal, first_step=record.first_step, seed=seed)._masked()

    @classmethod
    def read(cls, study: optuna.Study) -> "StudyDefinition":
        content, name = study.user_attrs.get(ATTRIBUTE), study.study_name
        if not isinstance(content, dict):
            raise UsageError(f"the study {name!r} is not one that tune has made. Give another --study-name.")
        if (version := content.get("format_version")) != 1:
            require_version(f"the study {name!r}", version, FORMAT_VERSION)
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            raise UsageError(f"the study {name!r} is damaged: {describe(error, cls)}") from None

    def require_same(self, asked: "StudyDefinition", name: str) -> None:
        changes = [words for _, words in differences(self._masked()._compared(asked), asked._compared(self))]
        if changes:
            shown = "; ".join(f"{own:.200}" for own in changes[:_MOST_DIFFERENCES_SHOWN])
            raise UsageError(
                f"the study {name!r} exists, and its trials cannot be compared with these ({shown}). "
                "Give another --study-name."
            )

    def _masked(self) -> "StudyDefinition":
        space = {key: numbered_if_secret(key, own) if isinstance(own, list) else own for key, own in self.space.items()}
        return self.model_copy(update={"settings": masked(self.settings), "task": masked(self.task), "space": space})

    def _compared(self, other: "StudyDefinition") -> dict[str, Any]:
        """Without the keys that one release has and the other lacks."""
        known = {*other.settings, *displaced_by(dict.fromkeys(other.settings, True))}
        settings = {key: own for key, own in self.settings.items() if key in known}
        task = {key: own for key, own in (self.task or {}).items() if key in (other.task or {})}
        subject = {"algo": self.algo, "env": self.env_id, **self.goal.model_dump(), "-i": self.start_digest}
        return subject | {"settings": settings, "task": task, "search space": self.space}


def _digest(model: Path) -> str:
    digest = hashlib.sha256()
    for file in sorted(model.glob("*.safetensors")) if model.is_dir() else [model]:
        with file.open("rb") as stream:
            while piece := stream.read(1 << 20):
                digest.update(piece)
    return digest.hexdigest()[:16]


def usual_name(algo: str, env_id: str) -> str:
    return f"{algo}-{env_id}"


def find_study(storage: Storage, name: str) -> optuna.Study:
    try:
        return optuna.load_study(study_name=name, storage=storage.trials)
    except KeyError:
        names = optuna.get_all_study_names(storage.trials)
        raise UsageError(f"in {storage.address}: {unknown_name('study', name, names)}") from None
