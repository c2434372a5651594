"""Decides whether a model is better than the best so far, on games that played no part in choosing either."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.common.atomic_files import SetAside
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.training.evaluation.best_model import BestModel, WriteModel
from rlgym_sb3.training.evaluation.conditions import Conditions
from rlgym_sb3.training.evaluation.duel_game import DuelGame
from rlgym_sb3.training.evaluation.episodes import Episodes
from rlgym_sb3.training.evaluation.evaluator import Evaluator
from rlgym_sb3.training.evaluation.intervals import mean_interval

_LEAST_DUELS_OF_A_ROUND = 32
_MOST_ROUNDS = 2
# In standard errors. A model that is no better has such a lead after one round in ten.
_CLEAR_LEAD = 1.28
# An env's own code may change its rewards as a training goes on.
_EVALUATIONS_THAT_A_MERIT_LASTS = 4


def _wins_duels(challenger: Agent, best: Agent, game: DuelGame, n_duels: int, rng: np.random.Generator) -> bool:
    """Head to head. Only a lead that is not yet clear is worth another round."""
    wins = losses = 0
    for _ in range(_MOST_ROUNDS):
        results = game.play(challenger, best, max(n_duels, _LEAST_DUELS_OF_A_ROUND), rng)
        wins, losses = wins + results.wins, losses + results.losses
        if wins <= losses:
            return False
        # Less one, as counts are whole. Where most duels are drawn, 2 to 0 is one chance in four.
        if wins - losses - 1 >= _CLEAR_LEAD * math.sqrt(wins + losses):
            return True
    return False


class Measurement(NamedTuple):
    """What best_model.json says of some episodes."""

    merit: list[float]
    margin: float
    seed: list[int]

    @classmethod
    def of(cls, episodes: Episodes, seed: Sequence[int]) -> "Measurement":
        merit = [figure for figure in (episodes.success_rate, episodes.mean_return) if figure is not None]
        low, high = mean_interval(episodes.returns) or (0, 0)
        return cls(merit, (high - low) / 2, list(seed))

    @classmethod
    def take(cls, agent: Agent, evaluator: Evaluator, seed: Sequence[int]) -> "Measurement":
        return cls.of(evaluator.episodes(agent, seed), seed)

    def contradicts(self, merit: Sequence[float], margin: float | None) -> bool:
        """Whether the same model's earlier return is further off than chance explains."""
        allowed = self.margin + (self.margin if margin is None else margin)
        return bool(merit) and not math.isclose(self.merit[-1], merit[-1], rel_tol=1e-4, abs_tol=allowed)


class BestSelection:
    """At each evaluation, `follow` comes first, and then one of the two tests.

    :param n_duels: The duels of a round.
    """

    def __init__(self, best: BestModel, n_duels: int, write_model: WriteModel) -> None:
        self._best, self._n_duels, self._write_model = best, n_duels, write_model
        self._conditions: Conditions | None = None
        self._merit_lasts = 0
        """The evaluations until the best model's episodes are played again."""
        self._was_drifting = False
        """Whether they gave another return the last time. A second such change in a row is a slide."""

    def follow(self, conditions: Conditions, may_slide: bool, aside: SetAside) -> list[str]:
        """Returns what has changed since the best model was last judged."""
        best, self._conditions = self._best, conditions
        best.settle()  # The last replacement may have met a full disk.
        if best.agent is None:
            return []
        before = best.record.conditions
        changes = conditions.changes_since(before) if before else []
        if changes and not may_slide:
            best.set_aside(f"a new one begins with the change of {' and '.join(changes)}", aside)
        elif changes:
            best.update_record(conditions=conditions, merit=[])
        elif before is None:
            best.update_record(conditions=conditions)
        return changes

    def by_duels(self, agent: Agent, rating: float, game: DuelGame, rng: np.random.Generator) -> None:
        """Ratings play no part: they are too noisy, and the best model may be older than the ladder."""
        best = self._best
        if best.agent is not None:
            try:
                game.try_out(best.agent)
            except UsageError:
                best.set_aside("it cannot play this game")
        if best.agent is None or _wins_duels(agent, best.agent, game, self._n_duels, rng):
            best.replace(agent, self._write_model, merit=[rating], conditions=self._conditions)

    def by_episodes(self, agent: Agent, new: Measurement, evaluator: Evaluator) -> None:
        best = self._best
        if best.agent is not None and best.agent.training_spec.spaces != agent.training_spec.spaces:
            best.set_aside("it cannot play this env")
        self._merit_lasts -= 1
        if best.agent is not None and (self._merit_lasts <= 0 or not best.record.merit):
            self._measure_again(best.agent, evaluator, new.seed[0])
        if best.agent is not None:
            if new.merit <= best.record.merit:
                return
            # Both from the same fresh starts, since either figure so far may be a lucky one.
            new, old = [Measurement.take(who, evaluator, [*new.seed, 1]) for who in (agent, best.agent)]
            if new.merit <= old.merit:
                best.update_record(**old._asdict())
                return
        best.replace(agent, self._write_model, conditions=self._conditions, **new._asdict())
        self._merit_lasts = _EVALUATIONS_THAT_A_MERIT_LASTS

    def _measure_again(self, holder: Agent, evaluator: Evaluator, runs_seed: int) -> None:
        """From the same starts. A change in the env's code shows only in what the same model earns there."""
        record = self._best.record
        again = Measurement.take(holder, evaluator, record.seed or [runs_seed, record.steps])
        has_drifted = again.contradicts(record.merit, record.margin)
        if has_drifted and not self._was_drifting:
            self._best.set_aside(f"its return was {record.merit[-1]:.4g}, and has become {again.merit[-1]:.4g}")
        else:
            self._best.update_record(**again._asdict())
        self._merit_lasts, self._was_drifting = _EVALUATIONS_THAT_A_MERIT_LASTS, has_drifted
