"""Turns the results of duels into Elo ratings."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from rlgym_sb3.training.evaluation.intervals import Interval, normal_interval
from rlgym_sb3.training.evaluation.results import DuelResults

K = TypeVar("K", bound=Hashable)

_ELO_OF_A_LOGIT = 400 / math.log(10)
# A player that is further off wins or loses nearly always, and its flukes would pull the rating towards it.
REACH = 300


class Rating(NamedTuple):
    mu: float
    """A lead of 400 is odds of ten to one."""
    sigma: float = 0.0
    """The standard error."""

    @property
    def interval(self) -> Interval:
        return normal_interval(self.mu, self.sigma)


def fit_ratings(by_pair: Mapping[tuple[K, K], DuelResults], known: Mapping[K, Rating]) -> dict[K, Rating]:
    """The likeliest ratings under Bradley and Terry's model. Where none is known, they average 0.

    One more draw for each pair keeps them finite after a clean sweep.
    """
    players = list(dict.fromkeys(player for pair in by_pair for player in pair))
    signs = np.array([[(player == first) - (player == second) for player in players] for first, second in by_pair])
    duels = np.array([results.duels + 1 for results in by_pair.values()])
    points = np.array([results.wins + results.draws / 2 + 0.5 for results in by_pair.values()])
    is_free = np.array([player not in known for player in players])
    middle = float(np.mean([known[player].mu for player in players if player in known] or [0]))
    logits = np.array([known.get(player, Rating(middle)).mu for player in players]) / _ELO_OF_A_LOGIT
    free, covariance, step = signs[:, is_free], np.zeros((0, 0)), np.ones(is_free.sum())
    while np.abs(step).max(initial=0) > 1e-6:
        chances = 1 / (1 + np.exp(-signs @ logits))
        covariance = np.linalg.pinv((free.T * duels * chances * (1 - chances)) @ free, 1e-12, hermitian=True)
        step = covariance @ free.T @ (points - duels * chances)
        logits[is_free] += step / max(1, np.abs(step).max())  # Newton's whole step overshoots from afar.
    fitted = map(Rating, *(_ELO_OF_A_LOGIT * np.array([logits[is_free], np.sqrt(covariance.diagonal())])).tolist())
    return {player: known[player] if player in known else next(fitted) for player in players}


def place_on_scale(by_pair: Mapping[tuple[K, K], DuelResults], known: Mapping[K, Rating]) -> dict[K, Rating]:
    """As `fit_ratings`, from the pairs that are near in level, and the nearest that tie each player to a known one."""
    rough = fit_ratings(by_pair, known)
    gaps = {pair: abs(rough[pair[0]].mu - rough[pair[1]].mu) for pair in by_pair}
    tied, ties = set(known), set[tuple[K, K]]()
    while untied := [pair for pair in by_pair if (pair[0] in tied) != (pair[1] in tied)]:
        ties.add(pair := min(untied, key=gaps.__getitem__))
        tied.update(pair)
    near = {pair: results for pair, results in by_pair.items() if gaps[pair] <= REACH or pair in ties}
    return rough | fit_ratings(near, known) if near else rough


def performance(results: Mapping[K, DuelResults], ratings: Mapping[K, float]) -> Rating:
    """One player's rating, from its results against those of these opponents that are near its level."""
    by_pair: dict[tuple[K | None, K | None], DuelResults] = {(None, each): results[each] for each in results}
    return place_on_scale(by_pair, {each: Rating(ratings[each]) for each in results})[None]


def search_rating(
    results: dict[K, DuelResults],
    ratings: Mapping[K, float],
    choose: Callable[[float], Sequence[K]],
    play: Callable[[Sequence[K]], Sequence[DuelResults]],
    guess: float,
) -> Rating:
    """Plays the opponents that suit a player's level, until it has met those that suit the level that it shows.

    :param results: Those so far. The new ones are added.
    :param choose: Gives the opponents for a level.
    """
    rating = performance(results, ratings) if results else Rating(guess)
    while unplayed := [opponent for opponent in choose(rating.mu) if opponent not in results]:
        results.update(zip(unplayed, play(unplayed), strict=True))
        rating = performance(results, ratings)
    return rating


def nearest(ratings: Mapping[K, float], level: float, count: int) -> list[K]:
    return sorted(ratings, key=lambda key: abs(ratings[key] - level))[:count]
