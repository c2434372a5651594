"""What a study's trials teach: which settings to try next, and which have mattered.

Optuna's sampler ignores failed trials, and so keeps going back to where they diverge. Its importances ignore the pruned
ones too, which hides the setting that got them pruned. Each is given a copy of the study in which those come last.
"""

import warnings
from collections.abc import Mapping
from contextlib import suppress

import optuna
from optuna.samplers import BaseSampler, PartialFixedSampler, RandomSampler
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from rlgym_sb3.tools.tuning.space import Dimension

_ENDED = (TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL)


def wary(sampler: BaseSampler, study: optuna.Study, space: Mapping[str, Dimension]) -> BaseSampler:
    """A sampler for the next trial alone."""
    copy = optuna.create_study(direction=study.direction, sampler=sampler)
    for trial in _uninterrupted(study, *_ENDED, TrialState.RUNNING):
        if trial.state == TrialState.FAIL:
            _add(copy, trial, TrialState.PRUNED, None, {})
        else:
            _add(copy, trial, trial.state, trial.value, trial.intermediate_values)
    proposal = copy.ask()
    for key, dimension in space.items():
        dimension.suggest(key, proposal)
    return PartialFixedSampler(proposal.params, RandomSampler())


def importances(study: optuna.Study) -> dict[str, float]:
    """Empty where the trials are too few or too alike to tell."""
    values = {own.number: own.value or 0 for own in _uninterrupted(study, TrialState.COMPLETE)}
    if len(values) < 2:
        return {}
    # PED-ANOVA reads only the order of the values.
    last = max(values.values()) + 1 if study.direction == StudyDirection.MINIMIZE else min(values.values()) - 1
    copy = optuna.create_study(direction=study.direction)
    for trial in _uninterrupted(study, *_ENDED):
        _add(copy, trial, TrialState.COMPLETE, values.get(trial.number, last), {})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        raw = optuna.importance.get_param_importances(copy, normalize=False)
    return {key: float(own / total) for key, own in raw.items()} if (total := sum(raw.values())) else {}


def _uninterrupted(study: optuna.Study, *states: TrialState) -> list[FrozenTrial]:
    return [own for own in study.get_trials(deepcopy=False, states=states) if not own.user_attrs.get("was_interrupted")]


def _add(
    copy: optuna.Study, trial: FrozenTrial, state: TrialState, value: float | None, curve: dict[int, float]
) -> None:
    with suppress(ValueError):  # One that a person has enqueued may lie outside the space.
        copy.add_trial(
            optuna.create_trial(
                state=state,
                value=value,
                params=trial.params,
                distributions=trial.distributions,
                intermediate_values=curve,
            )
        )
