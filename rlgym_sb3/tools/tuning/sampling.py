"""What a study's trials teach: which settings to try next, which trials to stop, and which settings have mattered.

Optuna's sampler ignores failed trials, and so keeps going back to where they diverge. Its importances ignore the pruned
ones too, which hides the setting that got them pruned. Each is given a copy of the study in which those come last.
"""

import math
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import optuna
from optuna.samplers import BaseSampler, PartialFixedSampler, RandomSampler
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from rlgym_sb3.tools.tuning.options import StudyOptions
from rlgym_sb3.tools.tuning.space import Dimension

_ENDED = (TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL)


def sampler_for(options: StudyOptions, seed: int) -> BaseSampler:
    if options.sampler == "random":
        return RandomSampler(seed)
    # In groups, so that the keys that the current settings lack are modelled jointly too.
    return optuna.samplers.TPESampler(n_startup_trials=options.n_startup_trials, seed=seed, group=True)


def pruner_for(options: StudyOptions, n_evaluations: int) -> optuna.pruners.BasePruner:
    warm_up = math.ceil(n_evaluations / 3)
    if options.pruner == "median":
        return optuna.pruners.MedianPruner(options.n_startup_trials, warm_up)
    if options.pruner == "halving":
        return optuna.pruners.SuccessiveHalvingPruner(math.ceil(warm_up / 2), reduction_factor=3)
    return optuna.pruners.NopPruner()


def avoiding_failures(sampler: BaseSampler, study: optuna.Study, space: Mapping[str, Dimension]) -> BaseSampler:
    """A sampler for the next trial alone."""
    copy = optuna.create_study(direction=study.direction, sampler=sampler)
    for trial in _uninterrupted(study, *_ENDED, TrialState.RUNNING):
        if trial.state == TrialState.FAIL:
            _add(copy, trial, state=TrialState.PRUNED)
        else:
            _add(copy, trial, state=trial.state, value=trial.value, intermediate_values=trial.intermediate_values)
    proposal = copy.ask()
    for key, dimension in space.items():
        dimension.suggest(key, proposal)
    # Rounded before the trial, so that the values that people read and copy are the ones that were measured.
    params = {key: space[key].rounded(param) for key, param in proposal.params.items()}
    return PartialFixedSampler(params, RandomSampler())


def importances(study: optuna.Study) -> dict[str, float]:
    """Empty where the trials are too few or too alike to tell."""
    values = {trial.number: trial.value or 0 for trial in _uninterrupted(study, TrialState.COMPLETE)}
    if len(values) < 2:
        return {}
    # PED-ANOVA reads only the order of the values.
    last = max(values.values()) + 1 if study.direction == StudyDirection.MINIMIZE else min(values.values()) - 1
    copy = optuna.create_study(direction=study.direction)
    for trial in _uninterrupted(study, *_ENDED):
        _add(copy, trial, state=TrialState.COMPLETE, value=values.get(trial.number, last))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        raw = optuna.importance.get_param_importances(copy, normalize=False)
    return {key: float(share / total) for key, share in raw.items()} if (total := sum(raw.values())) else {}


def _uninterrupted(study: optuna.Study, *states: TrialState) -> list[FrozenTrial]:
    return [
        trial
        for trial in study.get_trials(deepcopy=False, states=states)
        if not trial.user_attrs.get("was_interrupted")
    ]


def _add(copy: optuna.Study, trial: FrozenTrial, **outcome: Any) -> None:
    with suppress(ValueError):  # One that a person has enqueued may lie outside the space.
        copy.add_trial(optuna.create_trial(params=trial.params, distributions=trial.distributions, **outcome))
