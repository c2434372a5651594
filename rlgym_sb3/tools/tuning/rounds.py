"""One round of tuning along a run: a study whose trials are branches from one checkpoint, and their play-off."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Any

from optuna.trial import FixedTrial, FrozenTrial, TrialState

from rlgym_sb3.tools.tuning import sampling
from rlgym_sb3.tools.tuning.branches import BranchRequest, PlayOffRequest
from rlgym_sb3.tools.tuning.driver import Attempt, Driver
from rlgym_sb3.tools.tuning.factors import with_factors
from rlgym_sb3.tools.tuning.goals import settings_of_a_job
from rlgym_sb3.tools.tuning.objective import SCORE, Objective
from rlgym_sb3.tools.tuning.options import USUAL_BRANCHES, StudyOptions
from rlgym_sb3.tools.tuning.space import Dimension
from rlgym_sb3.tools.tuning.storage import Storage
from rlgym_sb3.tools.tuning.study import CONFIRMATIONS, SAMPLER, Study, StudyDefinition, TrialAttributes, seed_of
from rlgym_sb3.training.checkpoints.checkpoint import Checkpoint
from rlgym_sb3.training.config.edits import changed
from rlgym_sb3.training.config.settings import Stage
from rlgym_sb3.training.config.values import MOST_STEPS
from rlgym_sb3.training.runs.folder import RunFolder
from rlgym_sb3.training.runs.run_config import RunConfig

BRANCHES = ".branches"
"""The folder within a run's that has the last checkpoints of a round's branches."""
OUTCOME = "outcome"
"""A round's user attribute, which has its `winner` and each branch's `standing` once the run has gone on."""

# Branches differ little, so the 64 of a run's own evaluation would pick a winner by luck.
_USUAL_DUELS = 256
_NOT_IN_A_BRANCH = {"track": False, "tensorboard_log": None, "milestone_freq": 0, "eval_clip": 0}


class Round:
    """:param base: The run as a resume would go on with it. Other settings or another checkpoint are another round.
    :param evaluation: The command's settings for how branches are compared.
    """

    def __init__(
        self,
        storage: Storage,
        name: str,
        folder: RunFolder,
        base: RunConfig,
        space: Mapping[str, Dimension],
        goal: Objective,
        evaluation: Mapping[str, Any],
        options: StudyOptions,
    ) -> None:
        assert base.checkpoint is not None
        self._folder, self._base, self._space, self._goal, self._options = folder, base, space, goal, options
        self._start, self._evaluation = base.checkpoint.file, evaluation
        seed = seed_of(base.record.seed if options.seed is None else options.seed, SAMPLER, base.steps)
        asked = StudyDefinition.of([base], space, str(self._start), goal, seed)
        subject = json.dumps([name, asked.compared(asked), base.end, evaluation], sort_keys=True, default=str)
        self._digest = hashlib.sha256(subject.encode()).hexdigest()[:8]
        self.study = Study.open(storage, f"{name} at {base.steps} steps ({self._digest})", asked, 0, 0)
        self.earlier_failures = {branch.number for branch in self.study.search.trials(TrialState.FAIL)}
        """Those of earlier commands are tried again, as their cause may have been mended."""

    def play(self, driver: Driver) -> None:
        """Shares the work with the other tuners, and returns when it is all done or the driver is stopped."""
        driver.drive(self.study.search, lambda: self._begin_branch(driver.jobs.threads), lambda: True)
        driver.drive(self.study.confirmation, lambda: self._begin_pairing(driver.jobs.threads), lambda: True)

    def is_over(self) -> bool:
        stores = (self.study.search, self.study.confirmation)
        is_busy = any(store.trials(TrialState.RUNNING) for store in stores)
        return not (is_busy or self._lacks_a_branch() or self._unplayed())

    def standings(self) -> dict[int, float]:
        """By the number of each branch that has finished, with the best first. A tie goes to the current settings."""
        branches = self._finished()
        results = {branch.number: [self.study.figure(branch)] for branch in branches}
        for (first, second), game in self._pairings().items():
            if game.value is not None and {first, second} <= results.keys():
                results[first].append(game.value)
                results[second].append(1 - game.value)

        def rank(branch: FrozenTrial) -> tuple[float, bool]:
            return round(self._goal.rank(fmean(results[branch.number])), 12), not branch.user_attrs.get("is_current")

        return {branch.number: fmean(results[branch.number]) for branch in sorted(branches, key=rank)}

    def continuation(self, winner: int) -> RunConfig:
        """The run, as it goes on from the end of that branch."""
        factors = self._factors(self.study.search.trials()[winner])
        config = with_factors(self._base, factors)
        config.checkpoint = Checkpoint(self.file_of(winner))
        words = ", ".join(f"{key} by {factor:g}" for key, factor in factors.items() if factor != 1)
        config.changes += [f"branch {winner} has multiplied {words}"] * bool(words)
        return config

    def file_of(self, branch: int) -> Path:
        return self._folder.path / BRANCHES / f"{self._digest}_branch_{branch}.zip"

    def _branches(self) -> list[FrozenTrial]:
        """Those that need not be trained again. A rollback can come back to a round whose files are gone."""
        return [
            trial
            for trial in self.study.search.trials(TrialState.RUNNING, TrialState.COMPLETE, TrialState.FAIL)
            if not (TrialAttributes.of(trial).was_interrupted or trial.number in self.earlier_failures)
            and (trial.state != TrialState.COMPLETE or self.file_of(trial.number).exists())
        ]

    def _finished(self) -> list[FrozenTrial]:
        return [branch for branch in self._branches() if branch.state == TrialState.COMPLETE]

    def _lacks_a_branch(self) -> bool:
        return self._lacks_the_current() or len(self._branches()) < (self._options.n_trials or USUAL_BRANCHES)

    def _lacks_the_current(self) -> bool:
        """It gets a second try, since without it some change wins whether or not it is a gain."""
        states = [branch.state for branch in self._branches() if branch.user_attrs.get("is_current")]
        return states in ([], [TrialState.FAIL])

    def _has_run_gone_on(self) -> bool:
        """Another tuner has taken the winner, and this one has been slow to see that the round is over."""
        latest = Checkpoint.latest_of(self._folder)
        return latest is None or latest.state.steps != self._base.steps

    def _pairings(self) -> dict[tuple[int, int], FrozenTrial]:
        games = ((TrialAttributes.of(game), game) for game in self.study.confirmation.trials())
        return {facts.pairing: game for facts, game in games if facts.pairing and not facts.was_interrupted}

    def _unplayed(self) -> list[tuple[int, int]]:
        numbers = [branch.number for branch in self._finished()] if self._goal.objective == SCORE else []
        played = self._pairings()
        return [pairing for pairing in combinations(numbers, 2) if pairing not in played]

    def _factors(self, branch: FrozenTrial) -> dict[str, float]:
        fixed = FixedTrial(branch.params)
        drawn = {key: dimension.suggest(key, fixed) for key, dimension in self._space.items() if key in branch.params}
        return {key: float(f"{factor:.3g}") for key, factor in drawn.items()}

    def _begin_branch(self, threads: int | None) -> Attempt | None:
        if not self._lacks_a_branch() or self._has_run_gone_on():
            return None
        store, is_current = self.study.search, self._lacks_the_current()
        seed = seed_of(self.study.definition.seed, SAMPLER, store.count_begun())
        store.study.sampler = sampling.sampler_for(self._options, seed)
        trial = store.begin()
        trial.set_user_attr("is_current", is_current)
        for key, dimension in {} if is_current else self._space.items():
            dimension.suggest(key, trial)

        def request() -> BranchRequest:
            config = with_factors(self._base, self._factors(store.trials()[trial.number]))
            config = self._for_a_job(config, self._start, threads)
            config.stops_at = config.steps + self._goal.budget
            return BranchRequest(config, self._goal, self._base.source, None, self.file_of(trial.number))

        title = f"Branch {trial.number}" + ", the current settings" * is_current
        return Attempt(store, trial, title, self._goal, [request], self._base.record.settings, is_current)

    def _begin_pairing(self, threads: int | None) -> Attempt | None:
        if not (unplayed := self._unplayed()) or self._has_run_gone_on():
            return None
        (first, second), store = unplayed[0], self.study.confirmation
        trial = store.begin()
        trial.set_user_attr("pairing", (first, second))

        def request() -> PlayOffRequest:
            config = self._for_a_job(self.continuation(first), self.file_of(second), threads)
            return PlayOffRequest(config, seed_of(self.study.definition.seed, CONFIRMATIONS, trial.number))

        title = f"Branch {first} against branch {second}"
        return Attempt(store, trial, title, self._goal, [request], self._base.record.settings)

    def _for_a_job(self, config: RunConfig, opponent: Path, threads: int | None) -> RunConfig:
        settings = changed(config.settings, {"stages": list(map(_without_evaluation, config.settings.stages))})
        changes = settings_of_a_job(settings, config.record.settings, self._goal, threads) | _NOT_IN_A_BRANCH
        if self._goal.objective == SCORE:
            changes |= {"eval_opponents": [str(opponent)], "eval_episodes": _USUAL_DUELS}
        config = replace(config, record=config.record.model_copy())
        config.take_settings(changed(settings, changes | dict(self._evaluation)))
        return config


def _without_evaluation(stage: Stage) -> dict[str, Any]:
    """Only the run has the ladder and the opponents that a stage may wait for, so that wait lasts through a branch."""
    if stage.until and (stage.until.metric or "").startswith(("eval/", "eval_game/")):
        return stage.stored() | {"until": {"steps": stage.until.steps or MOST_STEPS}}
    return stage.stored()
