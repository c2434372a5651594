"""What is stored of a study: its definition, the search's trials, and those that confirm the best of them."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, Literal, NamedTuple

import numpy as np
import optuna
from optuna.exceptions import UpdateFinishedTrialError
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState
from pydantic import BaseModel, ValidationError

from rlgym_sb3.common.credentials import masked, with_placeholders
from rlgym_sb3.common.errors import UsageError, unknown_name
from rlgym_sb3.common.trust import is_signed_here, sign
from rlgym_sb3.common.validation import describe, require_version
from rlgym_sb3.tools.tuning.objective import Objective, TrialEvaluation
from rlgym_sb3.tools.tuning.search import OF_THE_MACHINE
from rlgym_sb3.tools.tuning.space import Dimension, numbered_if_secret
from rlgym_sb3.tools.tuning.storage import Storage
from rlgym_sb3.training.config.edits import differences
from rlgym_sb3.training.config.settings import displaced_by
from rlgym_sb3.training.runs.folder import as_yaml
from rlgym_sb3.training.runs.run_config import RunConfig

FORMAT_VERSION = 5
ATTRIBUTE = "rlgym_sb3"
_MOST_DIFFERENCES_SHOWN = 3
TRIALS, CONFIRMATIONS, SAMPLER = range(3)
"""The streams of seeds."""


class StudyDefinition(BaseModel):
    """What a study is a study of. It is stored with the study, and every command that goes on with it must agree."""

    format_version: Literal[1, 2, 3, 4, 5] = 5
    """Version 1 stored credentials as they were given, and no signatures. Up to 2, duels began from shifted starts.
    Up to 3, no default followed the machine. Up to 4, a study had one env."""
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
    other_envs: dict[str, dict[str, Any] | None] = {}
    """By its id, the task of each env after the first."""

    @classmethod
    def of(
        cls, by_env: Sequence[RunConfig], space: Mapping[str, Dimension], start: str | None, goal: Objective, seed: int
    ) -> "StudyDefinition":
        """:param by_env: The runs of the current settings."""
        (first, *others), record = by_env, by_env[0].record
        settings = {key: value for key, value in record.settings.items() if key not in (*OF_THE_MACHINE, "n_timesteps")}
        content = {"settings": settings, "task": record.task}
        content["space"] = {key: dimension.stored() for key, dimension in space.items()}
        content["other_envs"] = {other.env_id: other.record.task for other in others}
        # Through JSON, as the stored one has been, which makes text of a schedule's step counts.
        data = json.loads(json.dumps(content, default=str))
        data |= {"algo": record.algo, "env": record.env, "env_id": first.env_id}
        data |= {"start": start, "start_digest": start and _digest(Path(start))}
        return cls(**data, goal=goal, first_step=first.steps, seed=seed)._masked()

    @property
    def env_ids(self) -> list[str]:
        return [self.env_id, *self.other_envs]

    @classmethod
    def read(cls, study: optuna.Study) -> "StudyDefinition":
        content, name = study.user_attrs.get(ATTRIBUTE), study.study_name
        if not isinstance(content, dict):
            raise UsageError(f"the study {name!r} is not one that tune has made. Give another --study-name.")
        if (version := content.get("format_version")) not in range(1, FORMAT_VERSION):
            require_version(f"the study {name!r}", version, FORMAT_VERSION)
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            raise UsageError(f"the study {name!r} is damaged: {describe(error, cls)}") from None

    def require_same(self, asked: "StudyDefinition", name: str) -> None:
        changes = [words for _, words in differences(self._masked().compared(asked), asked.compared(self))]
        if changes:
            shown = "; ".join(f"{change:.200}" for change in changes[:_MOST_DIFFERENCES_SHOWN])
            raise UsageError(
                f"the study {name!r} exists, and its trials cannot be compared with these ({shown}). "
                "Give another --study-name."
            )

    def unchanged_start(self) -> str | None:
        """An upgrade can have put another agent in the place of one from the zoo."""
        model = self.start and Path(self.start)
        if model and (model.is_file() or model.is_dir()) and _digest(model) != self.start_digest:
            raise UsageError(f"{model} has changed since the study began from it. Name the earlier model with -i.")
        return self.start

    def _masked(self) -> "StudyDefinition":
        space = {
            key: numbered_if_secret(key, stored) if isinstance(stored, list) else stored
            for key, stored in self.space.items()
        }
        others = {env_id: masked(task) for env_id, task in self.other_envs.items()}
        hidden = {"settings": masked(self.settings), "task": masked(self.task), "other_envs": others}
        return self.model_copy(update=hidden | {"space": space})

    def compared(self, other: "StudyDefinition") -> dict[str, Any]:
        """Without the keys that one release has and the other lacks."""
        known = {*other.settings, *displaced_by(dict.fromkeys(other.settings, True))}
        settings = {key: value for key, value in self.settings.items() if key in known}
        tasks, others = ({"task": each.task, **each.other_envs} for each in (self, other))
        for name, task in tasks.items():
            tasks[name] = {key: value for key, value in (task or {}).items() if key in (others.get(name) or {})}
        subject = {"algo": self.algo, "env": ", ".join(self.env_ids), **self.goal.model_dump(), "-i": self.start_digest}
        return subject | {"settings": settings, **tasks, "search space": self.space}


def _digest(model: Path) -> str:
    digest = hashlib.sha256()
    for file in sorted(model.glob("*.safetensors")) if model.is_dir() else [model]:
        with file.open("rb") as stream:
            while piece := stream.read(1 << 20):
                digest.update(piece)
    return digest.hexdigest()[:16]


def usual_name(algo: str, *env_ids: str) -> str:
    return f"{algo}-{'+'.join(env_ids)}"


def find_study(storage: Storage, name: str) -> optuna.Study:
    try:
        return optuna.load_study(study_name=name, storage=storage.trials)
    except KeyError:
        names = optuna.get_all_study_names(storage.trials)
        raise UsageError(f"in {storage.address}: {unknown_name('study', name, names)}") from None


class TrialAttributes(BaseModel):
    """A trial's user attributes."""

    is_current: bool = False
    """Whether it trains the current settings."""
    of_trial: int | None = None
    """In a confirmation, the trial that it trains again."""
    pairing: tuple[int, int] | None = None
    """In a round's play-off, the branch whose score it has, and that one's opponent."""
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
        self.study, self.storage = study, storage
        self._held: set[int] = set()

    def trials(self, *states: TrialState) -> list[FrozenTrial]:
        return self.study.get_trials(deepcopy=False, states=states or None)

    def count_begun(self) -> int:
        return len(self.trials()) - len(self.trials(TrialState.WAITING))

    def fail_orphans(self) -> None:
        """Within the storage's turn."""
        for trial in self.trials(TrialState.RUNNING):
            if trial.number not in self._held and self.storage.locks.take(self._lock(trial.number)):
                self._finish(trial, TrialState.FAIL, None, {"cause": "its tuner was killed", "was_interrupted": True})

    def begin(self) -> optuna.Trial:
        """Within the storage's turn."""
        trial = self.study.ask()
        self.storage.locks.take(self._lock(trial.number))
        self._held.add(trial.number)
        return trial

    def end(self, trial: optuna.Trial, state: TrialState, value: float | None, facts: Mapping[str, Any]) -> None:
        with self.storage.locks.turn():
            self._finish(trial, state, value, facts)
            self._held.remove(trial.number)

    def _finish(
        self, trial: optuna.Trial | FrozenTrial, state: TrialState, value: float | None, facts: Mapping[str, Any]
    ) -> None:
        trials = self.storage.trials
        study_id = trials.get_study_id_from_name(self.study.study_name)
        trial_id = trials.get_trial_id_from_study_id_trial_number(study_id, trial.number)
        with suppress(UpdateFinishedTrialError):  # A person can end one from the dashboard.
            for key, fact in facts.items():
                trials.set_trial_user_attr(trial_id, key, fact)
        self.study.tell(trial.number, value, state, skip_if_finished=True)
        self.storage.locks.release(self._lock(trial.number))

    def _lock(self, number: int) -> str:
        return f"{number} of {self.study.study_name}"


class Candidate(NamedTuple):
    trial: FrozenTrial
    runs: list[FrozenTrial]
    """One for each fresh seed."""
    figures: list[float]
    """Of the runs that did not fail."""

    @property
    def mean(self) -> float | None:
        """None if it failed on any seed."""
        return fmean(self.figures) if len(self.figures) == len(self.runs) else None


class Verdict(NamedTuple):
    winner: Candidate
    current: Candidate
    candidates: list[Candidate]
    """With the best first."""


@dataclass(frozen=True)
class Study:
    name: str
    storage: Storage
    definition: StudyDefinition
    search: TrialStore
    confirmation: TrialStore
    """A study of its own, so that the sampler, the pruner and the count of trials do not see it."""
    n_best: int
    n_seeds: int

    @classmethod
    def open(cls, storage: Storage, name: str, asked: StudyDefinition, n_best: int, n_seeds: int) -> "Study":
        direction = StudyDirection.MINIMIZE if asked.goal.is_lower_better else StudyDirection.MAXIMIZE

        def trial_store(name: str, definition: StudyDefinition) -> tuple[TrialStore, StudyDefinition]:
            study = optuna.create_study(
                storage=storage.trials, study_name=name, direction=direction, load_if_exists=True
            )
            if not (study.user_attrs or study.get_trials(deepcopy=False)) and study.directions == [direction]:
                study.set_user_attr(ATTRIBUTE, definition.model_dump())
            stored = StudyDefinition.read(study)
            stored.require_same(definition, name)
            opened = TrialStore(storage, study)
            opened.fail_orphans()
            return opened, stored

        with storage.locks.turn():
            search, stored = trial_store(name, asked)
            return cls(name, storage, stored, search, trial_store(f"{name} (confirmation)", stored)[0], n_best, n_seeds)

    def discard_if_unused(self) -> None:
        """Frees the name for the mended command, if no trial has come to anything."""
        with self.storage.locks.turn(), suppress(KeyError):
            if all(trial.user_attrs.get("was_interrupted") for trial in self.search.trials()):
                for trial_store in (self.search, self.confirmation):
                    optuna.delete_study(study_name=trial_store.study.study_name, storage=self.storage.trials)

    def ranked(self) -> list[FrozenTrial]:
        """The complete trials, with the best first."""
        return sorted(self.search.trials(TrialState.COMPLETE), key=lambda trial: self._rank(trial.value))

    def figure(self, trial: FrozenTrial) -> float:
        """Of a trial that has a value. One that was ended from the dashboard has nothing else."""
        evaluations = TrialAttributes.of(trial).evaluations
        return self.definition.goal.figure(evaluations) if evaluations else trial.value or 0

    def current(self) -> FrozenTrial | None:
        """The trial of the current settings."""
        trials = (trial for trial in self.search.trials() if trial.user_attrs.get("is_current"))
        return next((trial for trial in trials if not trial.user_attrs.get("was_interrupted")), None)

    def unconfirmed(self) -> list[tuple[FrozenTrial, int]]:
        """The trials and seeds that nobody has trained or is training."""
        finalists, runs = self._finalists(), self._runs()
        return [
            (trial, seed) for seed in self._fresh_seeds() for trial in finalists if (trial.number, seed) not in runs
        ]

    def verdict(self) -> Verdict | None:
        """None until every finalist has had every seed. The current settings stay unless another's mean is better."""
        runs, seeds, candidates = self._runs(), self._fresh_seeds(), {}
        for trial in self.search.trials() if seeds else ():  # Those of an earlier command's confirmation count too.
            fresh = [runs[trial.number, seed] for seed in seeds if (trial.number, seed) in runs]
            if len(fresh) == len(seeds) and all(run.state.is_finished() for run in fresh):
                figures = [self.figure(run) for run in fresh if run.value is not None]
                candidates[trial.number] = Candidate(trial, fresh, figures)
        finalists = [trial.number for trial in self._finalists()]
        if not finalists or not candidates.keys() >= set(finalists):
            return None
        current = candidates[finalists[0]]

        def standing(candidate: Candidate) -> tuple[float, float, bool]:
            tie_break = self._rank(fmean(run.value or 0 for run in candidate.runs)) * (candidate.mean is not None)
            return round(self._rank(candidate.mean), 12), tie_break, candidate is not current

        rivals = (rival for rival in candidates.values() if rival.trial.params != current.trial.params)
        ranked = sorted([current, *rivals], key=standing)
        return Verdict(ranked[0], current, ranked)

    def _finalists(self) -> list[FrozenTrial]:
        """The trial of the current settings, and then the best of the others, each with settings of its own."""
        # One that was interrupted serves where no trial is left to take its place.
        begun = (trial for trial in self.search.trials() if {"is_current", "entry"} <= trial.user_attrs.keys())
        if (current := self.current() or next(begun, None)) is None or not current.state.is_finished():
            return []
        finalists = [current]
        for trial in self.ranked():
            if len(finalists) <= self.n_best and all(trial.params != other.params for other in finalists):
                finalists.append(trial)
        return finalists

    def _fresh_seeds(self) -> list[int]:
        return [seed_of(self.definition.seed, CONFIRMATIONS, number) for number in range(self.n_seeds)]

    def _runs(self) -> dict[tuple[int | None, int | None], FrozenTrial]:
        runs = ((TrialAttributes.of(run), run) for run in self.confirmation.trials())
        return {(facts.of_trial, facts.seed): run for facts, run in runs if not facts.was_interrupted}

    def _rank(self, value: float | None) -> float:
        return math.inf if value is None else self.definition.goal.rank(value)


def seed_of(study_seed: int, stream: int, number: int) -> int:
    return int(np.random.SeedSequence(study_seed, spawn_key=(stream, number)).generate_state(1)[0] // 2)
