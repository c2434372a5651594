"""Finds the built-in terms, and their parameters, that pay given values on the sample play."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from rlgym.rocket_league.common_values import BACK_NET_Y, BALL_MAX_SPEED

from rlgym_sb3.game.records import Array
from rlgym_sb3.tasks import rewards
from rlgym_sb3.tasks.reward_conversion.sample_play import SamplePlay
from rlgym_sb3.tasks.reward_conversion.stock import LARGEST_KICK
from rlgym_sb3.tasks.rewards import Reward

_TOLERANCE = 2e-5
_ITERATIONS = 12
_PASSES = ("self_to_teammate", "teammate_to_self")
_TURNOVERS = ("self_to_opponent", "opponent_to_self")
_BOTH = (False, True)

Terms = tuple[Reward, ...]
Parameter = tuple[int, str]
"""The index of a term, and a name."""


class _Candidate(NamedTuple):
    terms: Terms
    """Several, where one class of rlgym-tools or of GigaLearn pays them together."""
    shapes: tuple[str, ...] = ()
    """The parameters that are fitted once the scales have been."""
    scales: tuple[str, ...] = ("weight",)
    threshold: str | None = None
    """A parameter that play can only narrow down, so it must be one of the function's own numbers."""


class Fit(NamedTuple):
    terms: Terms
    correlation: float
    disagreement: float
    """The share that differ, of the values that either side pays."""
    is_exact: bool


def agree(ours: Array, theirs: Array) -> Array:
    """Whether each value is the same, but for the rounding of single precision."""
    typical = np.median(np.abs(theirs[theirs != 0])) if theirs.any() else 0
    return np.asarray(np.abs(ours - theirs) <= _TOLERANCE * (np.abs(theirs) + typical))


class Fitter:
    """:param numbers: Those that the function holds or names, the likeliest first."""

    def __init__(self, play: SamplePlay, values: Array, numbers: Sequence[float]) -> None:
        self._play, self._values, self._numbers = play, values, list(dict.fromkeys([0.0, *numbers]))
        self._has_teammates = any(max(sizes) > 1 for sizes in play.team_sizes)
        self._has_opponents = any(min(sizes) > 0 for sizes in play.team_sizes)

    def best(self) -> Fit | None:
        """The first that is exact, or else the nearest single term."""
        fits = []
        for candidate in self._candidates():
            if (fit := self._fit(candidate)) is not None:
                if fit.is_exact:
                    return fit
                fits.append(fit)
        plain = (fit for fit in fits if len(fit.terms) == 1 and not fit.terms[0].zero_sum)
        return max(plain, key=lambda fit: (round(fit.correlation, 3), -fit.disagreement), default=None)

    def _candidates(self) -> Iterator[_Candidate]:
        travels: tuple[str, ...] = ("self_to_self", "self_to_goal", "self_to_own_goal")
        travels += _PASSES * self._has_teammates + _TURNOVERS * self._has_opponents
        yield from (plain := list(_catalogue(travels)))
        sharing = ("opponent_scale",) * self._has_opponents + ("team_spirit",) * self._has_teammates
        for candidate in plain if sharing else ():
            if len(candidate.terms) == 1:
                shared = candidate.terms[0].replace(zero_sum=self._has_opponents, team_spirit=self._has_teammates / 2)
                yield candidate._replace(terms=(shared,), shapes=candidate.shapes + sharing)

    def _fit(self, candidate: _Candidate) -> Fit | None:
        terms = candidate.terms
        if candidate.threshold is not None:
            terms = self._with_threshold(terms, candidate.threshold)
        free = list(product(range(len(terms)), candidate.scales))
        terms = self._improved(terms, free)
        if candidate.shapes and self._error(terms) < 0.95:
            free += product([0], candidate.shapes)
            for _ in range(_ITERATIONS):
                error, terms = self._error(terms), self._improved(terms, free)
                if abs(error - self._error(terms)) < 1e-3 * error + 1e-8:
                    break
        paid = self._paid(terms)
        if not paid.std():
            return None
        agreed = agree(paid, self._values)
        if is_exact := bool(agreed.all()) and self._is_determined(terms, free):
            terms = self._tidied(terms, free)
        disagreement = (~agreed).sum() / ((paid != 0) | (self._values != 0)).sum()
        return Fit(terms, float(np.corrcoef(paid, self._values)[0, 1]), float(disagreement), is_exact)

    def _with_threshold(self, terms: Terms, name: str) -> Terms:
        """With the first of the numbers at which the term pays most nearly where the function does."""
        tried = (_changed(terms, (0, name), number) for number in self._numbers if number >= 0)
        return min(tried, key=lambda own: np.count_nonzero((self._paid(own) != 0) != (self._values != 0)))

    def _improved(self, terms: Terms, free: Sequence[Parameter]) -> Terms:
        """After one step of Gauss and Newton's method."""
        slopes, sizes = self._slopes(terms, free)
        steps = np.linalg.lstsq(slopes.T @ slopes, slopes.T @ (self._values - self._paid(terms)), rcond=1e-10)[0]
        for parameter, step in zip(free, steps / sizes, strict=True):
            terms = _changed(terms, parameter, _value(terms, parameter) + step)
        return terms

    def _slopes(self, terms: Terms, free: Sequence[Parameter]) -> tuple[Array, Array]:
        """How the pay changes with each parameter, as columns of unit length, and the length that each had."""
        paid, columns = self._paid(terms), []
        for parameter in free:
            value = _value(terms, parameter)
            step = 0.01 * (abs(value) if parameter[1] == "weight" and value else max(abs(value), 1))
            step *= -1 if value + step > _limits(terms, parameter)[1] else 1
            columns.append((self._paid(_changed(terms, parameter, value + step)) - paid) / step)
        sizes = np.linalg.norm(columns, axis=1) + 1e-300
        return np.transpose(columns) / sizes, sizes

    def _is_determined(self, terms: Terms, free: Sequence[Parameter]) -> bool:
        """Whether the play tells every parameter. It does not if the moment that one is for never came."""
        return bool(np.linalg.svd(self._slopes(terms, free)[0], compute_uv=False).min() > 1e-3)

    def _tidied(self, terms: Terms, free: Sequence[Parameter]) -> Terms:
        """With the plainest numbers that pay the same."""
        for index, name in free:
            value = _value(terms, (index, name))
            own = (number for number in self._numbers if math.isclose(number, value, rel_tol=1e-5))
            rounded = [float(f"{value:.{digits}g}") for digits in range(1, 8)]
            for number in (0, type(terms[index]).model_fields[name].default, *rounded[:3], *own, *rounded[3:]):
                if agree(self._paid(tried := _changed(terms, (index, name), number)), self._values).all():
                    terms = tried
                    break
        paying = (term for term in terms if term.weight)
        return tuple(term if term.opponent_scale else term.replace(zero_sum=False, opponent_scale=1) for term in paying)

    def _paid(self, terms: Terms) -> Array:
        return np.asarray(sum(map(self._play.paid_by_term, terms)))

    def _error(self, terms: Terms) -> float:
        return float(np.linalg.norm(self._paid(terms) - self._values) / np.linalg.norm(self._values))


def _catalogue(travels: tuple[str, ...]) -> Iterator[_Candidate]:
    """The plainer of two that pay the same comes first."""

    def one(term: Reward, *shapes: str, threshold: str | None = None) -> _Candidate:
        return _Candidate((term,), shapes, threshold=threshold)

    fixed = ("goal", "concede", "scorer", "assist", "shot", "shot_pass", "save", "episode_end", "touch", "kickoff")
    for name in (*fixed, "wavedash", "air_dribble", "bump", "bumped", "bump_strength", "demolition", "demolished"):
        yield one(Reward.members()[name]())
    yield one(rewards.Goal(), "concede")
    yield one(rewards.Touch(count_contacts=True))
    yield one(rewards.Wavedash(scale_by_acceleration=False))
    yield one(rewards.TouchStrength(full_speed=LARGEST_KICK), threshold="min_speed")
    yield one(rewards.TouchStrength(), "full_speed", threshold="min_speed")
    yield one(rewards.TouchAcceleration(full_speed=BALL_MAX_SPEED))
    yield one(rewards.TouchAcceleration(), "full_speed")
    yield one(rewards.GoalDirectedTouch(full_speed=LARGEST_KICK))
    yield one(rewards.GoalDirectedTouch(), "full_speed")
    yield one(rewards.AerialTouch(), threshold="min_height")
    yield one(rewards.GoalProbability(), "gamma")
    yield one(rewards.AerialDistance(), "touch_height", "ball_distance")
    yield one(rewards.AerialDistance(car_distance=0), "touch_height")
    yield _Candidate((rewards.FlipReset(),), scales=("obtain_flip", "hit_ball"))
    for flag in _BOTH:
        yield one(rewards.FaceBall(while_demolished=flag))
        yield one(rewards.Speed(while_demolished=flag))
        yield one(rewards.InAir(while_demolished=flag))
        yield one(rewards.BoostKept(while_demolished=flag), "exponent")
        yield one(rewards.BoostPickup(pads_only=not flag), "exponent")
        yield one(rewards.BoostSpent(while_demolished=flag), "exponent")
        yield _Candidate((rewards.BallTravel(integral=flag),), scales=travels)
        for side in (1, -1):
            yield one(rewards.BallToGoal(allow_negative=flag, target_y=side * BACK_NET_Y), "target_y", "target_z")
        for allow_negative in _BOTH:
            yield one(rewards.SpeedToBall(allow_negative=allow_negative, while_demolished=flag))
    for flag in _BOTH:
        yield _Candidate((rewards.Touch(count_contacts=flag), rewards.TouchStrength(full_speed=LARGEST_KICK)))
        demolitions = (rewards.Demolition(any_team=flag), rewards.Demolished(per_attacker=flag))
        yield _Candidate(demolitions)
        yield _Candidate((*demolitions, rewards.BumpStrength()))
    yield _Candidate((rewards.Bump(), rewards.Bumped()))
    for exponent in (0.5, 1):
        gain = rewards.BoostPickup(exponent=exponent, pads_only=False)
        yield _Candidate((gain, rewards.BoostSpent(exponent=exponent, while_demolished=True)))


def _value(terms: Terms, parameter: Parameter) -> float:
    return float(getattr(terms[parameter[0]], parameter[1]))


def _limits(terms: Terms, parameter: Parameter) -> tuple[float, float]:
    marks = type(terms[parameter[0]]).model_fields[parameter[1]].metadata
    low, high = (next(getattr(mark, bound) for mark in marks if hasattr(mark, bound)) for bound in ("ge", "le"))
    return low, high


def _changed(terms: Terms, parameter: Parameter, value: float) -> Terms:
    (index, name), (low, high) = parameter, _limits(terms, parameter)
    return (*terms[:index], terms[index].replace(**{name: min(max(float(value), low), high)}), *terms[index + 1 :])
