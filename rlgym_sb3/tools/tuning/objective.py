"""What a study looks for and within which budget, and how a trial's evaluations become its value."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

SCORE, EARLY_SKILL, SUCCESS, RETURN = PLAYED = ("score", "early_skill", "success_rate", "mean_reward")
"""The objectives that are measured by playing. Any other is a key of the log."""

_USUAL_DISTANCE = 2000


class TrialEvaluation(BaseModel):
    number: int
    """Of the goal's `n_evaluations`. One that a long rollout has passed over is left out."""
    steps: int
    seconds: float
    """Of training, without the evaluations."""
    objective: float
    tie_break: float = 0.0
    """Less than the least step that the objective can make."""
    figures: dict[str, float] = {}
    env: int = 0
    """Its place among the study's envs. The steps and seconds count anew in each."""


def last_in_each_env(evaluations: Sequence[TrialEvaluation]) -> list[TrialEvaluation]:
    return list({evaluation.env: evaluation for evaluation in evaluations}.values())


class TrialProgress(NamedTuple):
    steps: float
    seconds: float


class Objective(BaseModel):
    model_config = ConfigDict(frozen=True)

    objective: str
    minimize: bool = False
    target: float | None = None
    budget: float
    unit: Literal["steps", "seconds"]
    n_evaluations: int

    @property
    def is_lower_better(self) -> bool:
        """Of a trial's value."""
        return self.minimize or self.target is not None

    @property
    def title(self) -> str:
        """What a trial's value is."""
        return self.objective if self.target is None else f"{self.unit} to {self.objective} {self.target:g}"

    @property
    def budget_in_words(self) -> str:
        return f"{self.budget:,.12g} {self.unit}"

    def rank(self, value: float) -> float:
        """A key that sorts the best first."""
        return value if self.is_lower_better else -value

    def value(self, evaluations: Sequence[TrialEvaluation]) -> float:
        """A trial that misses the target gets one to two budgets: the nearer it ended, the fewer."""
        mean = fmean(last.objective + last.tie_break for last in last_in_each_env(evaluations))
        if self.target is None:
            return mean
        if moment := self.reached(evaluations):
            return float(getattr(moment, self.unit))
        return self.budget * (1 + squashed(self._shortfall(mean)))

    def figure(self, evaluations: Sequence[TrialEvaluation]) -> float:
        """The value without its tie-break, which is what people are shown."""
        if self.target is not None:
            return self.value(evaluations)
        return fmean(last.objective for last in last_in_each_env(evaluations))

    def reached(self, evaluations: Sequence[TrialEvaluation]) -> TrialProgress | None:
        """When the target was first met within the budget, on a straight line between two evaluations."""
        for index, now in enumerate(evaluations if self.target is not None else ()):
            if (excess := -self._shortfall(now.objective)) >= 0:
                before = evaluations[max(0, index - 1)]
                back = excess / abs(now.objective - before.objective) if index else 0
                moment = TrialProgress(
                    now.steps - back * (now.steps - before.steps), now.seconds - back * (now.seconds - before.seconds)
                )
                return moment if getattr(moment, self.unit) <= self.budget else None
        return None

    def steps_in_budget(self, lasts: Sequence[TrialEvaluation]) -> int | None:
        """The `n_timesteps` with which a run follows the schedules of trainings that ended so, if it is known."""
        if self.unit == "steps":
            return int(self.budget)
        if not (speeds := [last.steps / last.seconds for last in lasts if last.steps]):
            return None
        return max(1, int(float(f"{fmean(speeds) * self.budget:.3g}")))

    def is_miss(self, value: float) -> bool:
        return self.target is not None and value > self.budget

    def show(self, value: float) -> str:
        if self.is_miss(value):
            return "missed"
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"

    def _shortfall(self, objective: float) -> float:
        assert self.target is not None
        return objective - self.target if self.minimize else self.target - objective


def nearness(ball_distance: float) -> float:
    """From 0 to 1. It is about 0.3 for a car that ignores the ball, and 0.7 for one that chases it."""
    return _USUAL_DISTANCE / (_USUAL_DISTANCE + ball_distance)


def early_skill(score: float, ball_distance: float) -> float:
    return (score + nearness(ball_distance)) / 2


def squashed(number: float) -> float:
    """Between 0 and 1, in the same order."""
    return 0.5 + math.atan(number) / math.pi
