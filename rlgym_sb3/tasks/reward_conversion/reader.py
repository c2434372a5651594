"""Reads the terms out of an env's reward function, part by part."""

import keyword
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from rlgym.rocket_league.reward_functions import CombinedReward

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.tasks import rewards
from rlgym_sb3.tasks.reward_conversion.fitting import Fit, Fitter, agree
from rlgym_sb3.tasks.reward_conversion.sample_play import SamplePlay
from rlgym_sb3.tasks.reward_conversion.starting_hook import starting_hook
from rlgym_sb3.tasks.reward_conversion.stock import NoEquivalentError, sharing_of, stock_terms, tool_name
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
    :param hooks: The user's rewrites, each under the name of its class in lower case with underscores.
    """

    def __init__(self, task: "Task", hooks: Hooks) -> None:
        self._task, self._hooks = task, hooks

    def read(self, function: Any) -> list[Converted]:
        try:
            return list(self._read(function))
        except (NoEquivalentError, UsageError) as error:  # The second is for a number past a term's limits.
            return [_unconverted(function, str(error))]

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
            yield self._recognise(function, Trial(function, self._play))

    def _is_a_plain_sum(self, function: Any) -> bool:
        """As a `CombinedReward` of the user's own is, if all that it adds is logging."""
        inners, weights = getattr(function, "reward_fns", None), getattr(function, "weights", None)
        if not isinstance(inners, list | tuple) or np.shape(weights) != (len(inners),):  # type: ignore[arg-type]
            return False
        total = Trial(function, self._play)
        expected = Trial(CombinedReward(*zip(inners, weights, strict=True)), self._play)  # type: ignore[arg-type]
        return total.doubt == expected.doubt and bool(agree(expected.values, total.values).all())

    def _recognise(self, function: Any, trial: Trial) -> Converted:
        name, values = type(function).__name__, trial.values
        evidence = f"which paid the same in all {self._play.steps:,} steps of sample play"
        if (own := self._hooks.get(_hook_name(function))) is not None:
            hook = rewards.Hook(function=own)
            paid = Trial(hook.to_rlgym(), self._play).values
            if len(wrong := np.flatnonzero(~agree(paid, values))):
                raise NoEquivalentError(
                    f"your hook differs from it in {len(wrong):,} of {len(values):,} values, "
                    f"such as {paid[wrong[0]]:.7g} for {values[wrong[0]]:.7g}"
                )
            return Converted(name, [(None, hook)], evidence)
        if not values.std():
            return _unconverted(function, trial.doubt or f"it paid {values[0]:g} in every step of the sample play")
        fit = Fitter(self._play, values, trial.numbers()).best()
        if fit is None:
            return _unconverted(function, trial.doubt or "no built-in term is like it")
        if fit.disagreement:
            return _unconverted(function, _difference(fit) + (f", and {trial.doubt}" if trial.doubt else ""), fit)
        is_shown = fit.is_exact and np.count_nonzero(values) >= _FEWEST_PAYMENTS
        if doubt := trial.doubt or (None if is_shown else "the play had too few of the moments that it pays for"):
            terms = " and ".join(map(written, fit.terms))
            return _unconverted(function, f"it paid the same as {terms} on the sample play, but {doubt}", fit)
        return Converted(name, [(None, term) for term in fit.terms], evidence)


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


def _unconverted(function: Any, obstacle: str, nearest: Fit | None = None) -> Converted:
    def placeholder(state: Any) -> None:
        """Carries the weight and the sharing that the user's hook is to have."""

    placeholder.__name__ = _hook_name(function)
    source = starting_hook(placeholder.__name__, nearest.terms[0] if nearest else None)
    return Converted(type(function).__name__, [(None, rewards.Hook(function=placeholder))], None, obstacle, source)


def _hook_name(function: Any) -> str:
    name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(function).__name__).lower()
    return f"{name}_hook" if keyword.iskeyword(name) else name
