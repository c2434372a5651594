"""Turns the results of duels into ratings: Elo's for a run's ladder, and openskill's for a tournament."""

from collections.abc import Mapping, Sequence

import numpy as np
from openskill.models import BradleyTerryFull, BradleyTerryFullRating

from rlgym_sb3.training.evaluation.duels import DuelResults

_ELO_FOR_TEN_TO_ONE = 400


def performance_rating(results: Sequence[tuple[float, DuelResults]]) -> float:
    """The Elo rating at which these results against opponents of these ratings are the ones to expect.

    One more draw against each keeps it finite after a clean sweep.
    """
    ratings = np.array([rating for rating, _ in results])
    duels = np.array([part.duels + 1 for _, part in results])
    points = sum(part.score * part.duels + 0.5 for _, part in results)
    low, high = ratings.min() - 10 * _ELO_FOR_TEN_TO_ONE, ratings.max() + 10 * _ELO_FOR_TEN_TO_ONE
    while high - low > 0.01:
        middle = (low + high) / 2
        expected = duels @ (1 / (1 + 10 ** ((ratings - middle) / _ELO_FOR_TEN_TO_ONE)))
        low, high = (middle, high) if expected < points else (low, middle)
    return float(low + high) / 2


def rate_players(n_players: int, by_pair: Mapping[tuple[int, int], DuelResults]) -> list[BradleyTerryFullRating]:
    """openskill's ratings, for players that do not change. Order matters to it, so each outcome is spread evenly."""
    model = BradleyTerryFull(tau=0)
    ratings = [model.rating() for _ in range(n_players)]
    games = [
        ((index + 0.5) / count, pair, ranks)
        for pair, part in by_pair.items()
        for ranks, count in (([0.0, 1.0], part.wins), ([1.0, 0.0], part.losses), ([0.0, 0.0], part.draws))
        for index in range(count)
    ]
    for _, (first, second), ranks in sorted(games):
        [ratings[first]], [ratings[second]] = model.rate([[ratings[first]], [ratings[second]]], list(ranks))
    return ratings
