"""Begins and ends the trials of one of Optuna's studies, and says what is stored with each."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import optuna
from optuna.exceptions import UpdateFinishedTrialError
from optuna.trial import FrozenTrial, TrialState
from pydantic import BaseModel, ValidationError

from rlgym_sb3.common.credentials import with_placeholders
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.trust import is_signed_here, sign
from rlgym_sb3.common.validation import describe
from rlgym_sb3.tools.tuning.objective import TrialEvaluation
from rlgym_sb3.tools.tuning.storage import Storage
from rlgym_sb3.training.runs.folder import as_yaml


class TrialAttributes(BaseModel):
    """A trial's user attributes."""

    is_current: bool = False
    """Whether it trains the current settings."""
    of_trial: int | None = None
    """In a confirmation, the trial that it trains again."""
    seed: int | None = None
    changes: str | None = None
    """To the current settings, by dotted keys, in YAML."""
    entry: str | None = None
    """All its settings, in YAML, with placeholders for credentials."""
    env: str | None = None
    """As its own tuner was given it."""
    signature: str = ""
    """Of those three, by its tuner."""
    evaluations: list[TrialEvaluation] = []
    cause: str | None = None
    """Why it failed."""
    was_interrupted: bool = False
    """Whether that says nothing about its settings."""

    @classmethod
    def of(cls, trial: FrozenTrial) -> "TrialAttributes":
        try:
            return cls.model_validate(trial.user_attrs)
        except ValidationError as error:
            raise UsageError(f"trial {trial.number} of the study is damaged: {describe(error, cls)}") from None

    @classmethod
    def of_settings(cls, changes: Mapping[str, Any], entry: Mapping[str, Any] | None, env: str) -> dict[str, Any]:
        """The attributes from which `train --trial-id` trains. There is no entry if the changes were refused."""
        stored = None if entry is None else as_yaml(with_placeholders(entry))
        facts = cls(changes=as_yaml(with_placeholders(changes)), entry=stored, env=env)
        facts.signature = sign(facts._signed()).decode()
        return facts.model_dump(exclude_defaults=True)

    def is_signed_here(self) -> bool:
        return is_signed_here(self.signature.encode(errors="replace"), self._signed())

    def _signed(self) -> bytes:
        return json.dumps(["trial", self.changes, self.entry, self.env]).encode()


class TrialStore:
    """A tuner holds a lock for each trial that it runs, so a running trial whose lock is free has lost its tuner.

    Optuna's own heartbeat works neither with a journal nor with `ask`, and waits out a grace period.
    """

    def __init__(self, storage: Storage, study: optuna.Study) -> None:
        self.study, self._storage = study, storage
        self._own: set[int] = set()

    def trials(self, *states: TrialState) -> list[FrozenTrial]:
        return self.study.get_trials(deepcopy=False, states=states or None)

    def count_begun(self) -> int:
        return len(self.trials()) - len(self.trials(TrialState.WAITING))

    def fail_orphans(self) -> None:
        """Within the storage's turn."""
        for trial in self.trials(TrialState.RUNNING):
            if trial.number not in self._own and self._storage.locks.take(self._lock(trial.number)):
                self._record_end(trial._trial_id, {"cause": "its tuner was killed", "was_interrupted": True})
                self.study.tell(trial.number, state=TrialState.FAIL, skip_if_finished=True)
                self._storage.locks.release(self._lock(trial.number))

    def begin(self) -> optuna.Trial:
        """Within the storage's turn."""
        trial = self.study.ask()
        self._storage.locks.take(self._lock(trial.number))
        self._own.add(trial.number)
        return trial

    def end(self, trial: optuna.Trial, state: TrialState, value: float | None, facts: Mapping[str, Any]) -> None:
        with self._storage.locks.turn():
            self._record_end(trial._trial_id, facts)
            self.study.tell(trial, value, state, skip_if_finished=True)
            self._storage.locks.release(self._lock(trial.number))
            self._own.remove(trial.number)

    def _record_end(self, trial_id: int, facts: Mapping[str, Any]) -> None:
        with suppress(UpdateFinishedTrialError):  # A person can end one from the dashboard.
            for key, value in facts.items():
                self._storage.trials.set_trial_user_attr(trial_id, key, value)

    def _lock(self, number: int) -> str:
        return f"{number} of {self.study.study_name}"
