"""Reads the terms out of an env's reward function, part by part."""

import keyword
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from rlgym.rocket_league.reward_functions import CombinedReward

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.game.hooks import HookError
from rlgym_sb3.tasks import rewards
from rlgym_sb3.tasks.conversion import tool_name
from rlgym_sb3.tasks.reward_conversion.fitting import Fit, Fitter, agree
from rlgym_sb3.tasks.reward_conversion.sample_play import SamplePlay
from rlgym_sb3.tasks.reward_conversion.starting_hook import starting_hook
from rlgym_sb3.tasks.reward_conversion.stock import NoEquivalentError, sharing_of, stock_terms
from rlgym_sb3.tasks.reward_conversion.trial import Trial
from rlgym_sb3.tasks.rewards import Reward
from rlgym_sb3.twins.rewards import GoalTwin, JudgedReward, RewardTwin

if TYPE_CHECKING:
    from rlgym_sb3.tasks.task import Task

_FEWEST_PAYMENTS = 3

Hooks = Mapping[str, Callable[..., Any]]


class Converted(NamedTuple):
    """What became of one reward function."""

    name: str
    terms: list[tuple[str | None, Reward]]
    """Each with its label, if it has one of its own. They have the weights and the sharing of what wraps them."""
    evidence: str | None = None
    """What shows that they pay the same, if the class is the user's."""
    obstacle: str | None = None
    """Why it has no terms but a placeholder for its hook."""
    hook: str | None = None
    """The source of a hook to begin from."""

    def describe(self) -> str:
        if self.obstacle is not None:
            return f"{self.name}: {self.obstacle}."
        terms = " and ".join(written(term) for _, term in self.terms) or "nothing"
        return f"{self.name} is {terms}" + (f", {self.evidence}." if self.evidence else ".")


class RewardReader:
    """Converts the reward functions of one env.

    :param task: Has the env's team sizes, tick skip, ends and rules.
    :param hooks: The user's rewrites, each under the name of its class in lower case with underscores. The second
        function of one class that needs a hook takes `name_2`, if there is one.
    """

    def __init__(self, task: "Task", hooks: Hooks) -> None:
        self._task, self._hooks = task, hooks
        self._hooks_needed = Counter[str]()

    def read(self, function: Any) -> list[Converted]:
        try:
            return list(self._read(function))
        except (NoEquivalentError, UsageError) as error:  # The second is for a number past a term's limits.
            return [self._recognise(function, str(error))]

    @cached_property
    def _play(self) -> SamplePlay:
        return SamplePlay(self._task)

    def _read(self, function: Any) -> Iterator[Converted]:
        name = type(function).__name__
        if type(function) in (CombinedReward, JudgedReward) or self._is_a_plain_sum(function):
            for inner, weight in zip(function.reward_fns, function.weights, strict=True):
                yield from (_wrapped(converted, weight=weight) for converted in self.read(inner))
        elif type(function) in (RewardTwin, GoalTwin):
            yield Converted(function.label, [(function.label, function.part)])
        elif tool_name(function) == "DistributeRewardsWrapper":
            sharing, inners = sharing_of(function, self._task.shapes()), self.read(function.reward_fn)
            if any(term.zero_sum or term.team_spirit for inner in inners for _, term in inner.terms):
                raise NoEquivalentError("it shares what is shared already")
            yield from (_wrapped(inner, **sharing) for inner in inners)
        elif (terms := stock_terms(function, self._task.tick_skip)) is not None:
            yield Converted(name, [(None, term) for term in terms])
        else:
            yield self._recognise(function)

    def _is_a_plain_sum(self, function: Any) -> bool:
        """As a `CombinedReward` of the user's own is, if all that it adds is logging."""
        inners, weights = getattr(function, "reward_fns", None), getattr(function, "weights", None)
        if not isinstance(inners, list | tuple) or np.shape(weights) != (len(inners),):  # type: ignore[arg-type]
            return False
        total = Trial(function, self._play)
        expected = Trial(CombinedReward(*zip(inners, weights, strict=True)), self._play)  # type: ignore[arg-type]
        if not agree(expected.values, total.values).all():
            return False
        if doubts := [doubt for doubt in total.doubts if doubt not in expected.doubts]:
            raise NoEquivalentError(f"it paid the plain sum of its terms on the sample play, but {doubts[0]}")
        return True

    def _recognise(self, function: Any, obstacle: str | None = None) -> Converted:
        """:param obstacle: What has already kept it from being converted by its class."""
        name = type(function).__name__
        try:
            trial = Trial(function, self._play)
        except NoEquivalentError as error:
            return self._by_hook(function, None, obstacle or str(error), None)
        fit = Fitter(self._play, trial.values, trial.numbers()).best() if trial.values.std() else None
        if (objection := _objection(trial, fit)) is not None:
            return self._by_hook(function, trial, f"{obstacle}; {objection}" if obstacle else objection, fit)
        assert fit is not None
        return Converted(name, [(None, term) for term in fit.terms], self._evidence())

    def _by_hook(self, function: Any, trial: Trial | None, obstacle: str, nearest: Fit | None) -> Converted:
        """With the user's hook if there is one that pays the same, or else with a hook to begin from."""
        name, first = type(function).__name__, _hook_name(function)
        self._hooks_needed[first] += 1
        label = first if self._hooks_needed[first] == 1 else f"{first}_{self._hooks_needed[first]}"
        if (own := self._hooks.get(label, self._hooks.get(first))) is not None:
            try:
                hook = rewards.Hook(function=own)
                return Converted(name, [(None, hook)], self._checked(hook, trial, obstacle))
            except (NoEquivalentError, UsageError) as error:
                obstacle = str(error)

        def placeholder(state: Any) -> None:
            """Carries the weight and the sharing that the user's hook is to have."""

        placeholder.__name__ = label
        source = starting_hook(label, nearest.terms[0] if nearest else None)
        return Converted(name, [(None, rewards.Hook(function=placeholder))], None, obstacle, source)

    def _checked(self, hook: Reward, trial: Trial | None, obstacle: str) -> str:
        """What is known of whether the hook pays what the function does."""
        try:
            paid = self._play.paid_by_function(hook.to_rlgym(), {})
        except HookError as error:
            raise NoEquivalentError(str(error).partition("\n")[0]) from error
        if trial is None:
            return f"which could not be compared with the class, as {obstacle}"
        if len(wrong := np.flatnonzero(~agree(paid, trial.values))):
            raise NoEquivalentError(
                f"your hook differs from it in {len(wrong):,} of {len(paid):,} values, "
                f"such as {paid[wrong[0]]:.7g} for {trial.values[wrong[0]]:.7g}"
            )
        return self._evidence() + (f", though {trial.doubts[0]}" if trial.doubts else "")

    def _evidence(self) -> str:
        return f"which paid the same in all {self._play.steps:,} steps of sample play"


def _objection(trial: Trial, fit: Fit | None) -> str | None:
    """Why the function cannot be taken for the terms that were fitted to it."""
    doubt = next(iter(trial.doubts), None)
    besides = f", and {doubt}" if doubt else ""
    if not trial.values.std():
        return f"it paid {trial.values[0]:g} in every step of the sample play{besides}"
    if fit is None:
        return f"no built-in term is like it{besides}"
    if fit.disagreement:
        return _difference(fit)
    if not fit.is_exact or np.count_nonzero(trial.values) < _FEWEST_PAYMENTS:
        doubt = doubt or "the play had too few of the moments that it pays for"
    return doubt and f"it paid the same as {' and '.join(map(written, fit.terms))} on the sample play, but {doubt}"


def written(term: Reward) -> str:
    """As it is written in Python, without its defaults."""
    settings = {
        name: float(f"{value:.7g}") if isinstance(value, float) else value
        for name, value in term
        if name != "function" and (name == "weight" or value != type(term).model_fields[name].default)
    }
    key = term.label() if isinstance(term, rewards.Hook) else repr(term.label())
    return f"{{{key}: {settings if len(settings) > 1 else settings['weight']}}}"


def _difference(fit: Fit) -> str:
    return (
        f"the nearest built-in is {written(fit.terms[0])}, with a correlation of {fit.correlation:.3f}, "
        f"but {100 * fit.disagreement:.3g}% of the payments differ"
    )


def _wrapped(converted: Converted, weight: float, **sharing: Any) -> Converted:
    terms = [(label, term.replace(weight=weight * term.weight, **sharing)) for label, term in converted.terms]
    return converted._replace(terms=terms)


def _hook_name(function: Any) -> str:
    name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(function).__name__).lower()
    return f"{name}_hook" if keyword.iskeyword(name) else name
