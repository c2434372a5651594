"""A study in its storage: the search's trials, and those that confirm the best of them."""

import math
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np
import optuna
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from rlgym_sb3.tools.tuning.definition import ATTRIBUTE, StudyDefinition
from rlgym_sb3.tools.tuning.storage import Storage
from rlgym_sb3.tools.tuning.trial_store import TrialAttributes, TrialStore

TRIALS, CONFIRMATIONS, SAMPLER = range(3)
"""The streams of seeds."""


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
            own = optuna.create_study(storage=storage.trials, study_name=name, direction=direction, load_if_exists=True)
            if not (own.user_attrs or own.get_trials(deepcopy=False)) and own.directions == [direction]:
                own.set_user_attr(ATTRIBUTE, definition.model_dump())
            stored = StudyDefinition.read(own)
            stored.require_same(definition, name)
            opened = TrialStore(storage, own)
            opened.fail_orphans()
            return opened, stored

        with storage.locks.turn():
            search, stored = trial_store(name, asked)
            return cls(name, storage, stored, search, trial_store(f"{name} (confirmation)", stored)[0], n_best, n_seeds)

    def discard_if_barren(self) -> None:
        """Frees the name for the mended command, if no trial has come to anything."""
        with self.storage.locks.turn(), suppress(KeyError):
            if all(own.user_attrs.get("was_interrupted") for own in self.search.trials()):
                for trial_store in (self.search, self.confirmation):
                    optuna.delete_study(study_name=trial_store.study.study_name, storage=self.storage.trials)

    def ranked(self) -> list[FrozenTrial]:
        """The complete trials, with the best first."""
        return sorted(self.search.trials(TrialState.COMPLETE), key=lambda own: self._rank(own.value))

    def figure(self, trial: FrozenTrial) -> float:
        """Of a trial that has a value. One that was ended from the dashboard has nothing else."""
        evaluations = TrialAttributes.of(trial).evaluations
        return self.definition.goal.figure(evaluations) if evaluations else trial.value or 0

    def current(self) -> FrozenTrial | None:
        """The trial of the current settings."""
        own = (trial for trial in self.search.trials() if trial.user_attrs.get("is_current"))
        return next((trial for trial in own if not trial.user_attrs.get("was_interrupted")), None)

    def unconfirmed(self) -> list[tuple[FrozenTrial, int]]:
        """The trials and seeds that nobody has trained or is training."""
        finalists, runs = self._finalists(), self._runs()
        return [(own, seed) for seed in self._fresh_seeds() for own in finalists if (own.number, seed) not in runs]

    def verdict(self) -> Verdict | None:
        """None until every finalist has had every seed. The current settings stay unless another's mean is better."""
        runs, seeds, candidates = self._runs(), self._fresh_seeds(), {}
        for trial in self.search.trials() if seeds else ():  # Those of an earlier command's confirmation count too.
            own = [runs[trial.number, seed] for seed in seeds if (trial.number, seed) in runs]
            if len(own) == len(seeds) and all(run.state.is_finished() for run in own):
                figures = [self.figure(run) for run in own if run.value is not None]
                candidates[trial.number] = Candidate(trial, own, figures)
        finalists = [trial.number for trial in self._finalists()]
        if not finalists or not candidates.keys() >= set(finalists):
            return None
        current = candidates[finalists[0]]

        def standing(own: Candidate) -> tuple[float, float, bool]:
            with_tie_breaks = fmean(run.value or 0 for run in own.runs)
            return (
                round(self._rank(own.mean), 12),
                self._rank(with_tie_breaks) * (own.mean is not None),
                own is not current,
            )

        rivals = (own for own in candidates.values() if own.trial.params != current.trial.params)
        ranked = sorted([current, *rivals], key=standing)
        return Verdict(ranked[0], current, ranked)

    def _finalists(self) -> list[FrozenTrial]:
        """The trial of the current settings, and then the best of the others, each with settings of its own."""
        # One that was interrupted serves where no trial is left to take its place.
        begun = (
            own for own in self.search.trials() if TrialAttributes.of(own).is_current and TrialAttributes.of(own).entry
        )
        if (current := self.current() or next(begun, None)) is None or not current.state.is_finished():
            return []
        finalists = [current]
        for trial in self.ranked():
            if len(finalists) <= self.n_best and all(trial.params != own.params for own in finalists):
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
