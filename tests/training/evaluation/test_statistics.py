"""Intervals and ratings."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlgym_sb3.training.evaluation.intervals import count_interval, is_lead_clear, mean_interval, share_interval
from rlgym_sb3.training.evaluation.ratings import Rating, fit_ratings, performance, place_on_scale
from rlgym_sb3.training.evaluation.results import DuelResults

COUNTS = st.integers(0, 5000)


@given(st.integers(5, 1000), st.floats(0, 1), st.floats(0, 1))
def test_a_scores_interval_covers_the_truth(duels, draws, wins_of_the_rest):
    chances = np.array([(1 - draws) * wins_of_the_rest, draws, (1 - draws) * (1 - wins_of_the_rest)])
    outcomes, times = np.unique(np.random.default_rng(0).multinomial(duels, chances, 1000), axis=0, return_counts=True)
    low, high = np.transpose([share_interval(*counts) for counts in outcomes])
    truth = chances @ [1, 0.5, 0]
    assert times @ ((low <= truth) & (truth <= high)) >= 920


def test_it_is_no_wider_than_it_must_be():
    assert share_interval(500, 0, 500) == pytest.approx((0.469, 0.531), abs=1e-3)
    assert share_interval(250, 500, 250) == pytest.approx((0.478, 0.522), abs=1e-3)


@given(COUNTS, COUNTS, COUNTS.map(lambda count: count + 1))
def test_it_holds_the_score_and_is_the_same_from_the_other_side(wins, draws, losses):
    tally = DuelResults(wins, losses, draws)
    assert 0 <= tally.interval[0] <= tally.score <= tally.interval[1] <= 1
    assert DuelResults(losses, wins, draws).interval == pytest.approx([1 - end for end in tally.interval[::-1]])


@pytest.mark.parametrize("count", [2, 3, 4, 5, 6, 10, 100])
def test_a_means_interval_covers_the_truth_95_times_in_100(count):
    low, high = np.transpose(list(map(mean_interval, np.random.default_rng(0).normal(3, 2, (4000, count)))))
    assert np.mean((low < 3) & (high > 3)) == pytest.approx(0.95, abs=0.012)


def test_one_value_has_no_interval():
    assert mean_interval([1.0]) is None


def expected_tally(lead, duels):
    wins = round(duels / (1 + 10 ** (-lead / 400)))
    return DuelResults(wins, duels - wins)


@pytest.mark.parametrize("strengths", [[0, 100, 200, 300], [300, 0, 900, 200, 100]])
@pytest.mark.parametrize("is_anchored", [False, True])
def test_ratings_are_those_that_explain_the_results(strengths, is_anchored):
    pairs = combinations(range(len(strengths)), 2)
    by_pair = {(a, b): expected_tally(strengths[a] - strengths[b], 100_000) for a, b in pairs}
    ratings = fit_ratings(by_pair, {1: Rating(strengths[1] + 5000)} if is_anchored else {})
    expected = np.add(strengths, 5000 if is_anchored else -np.mean(strengths))
    assert [rating.mu for rating in ratings.values()] == pytest.approx(expected, abs=1)


def test_a_ratings_interval_covers_the_truth_95_times_in_100():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(400):
        wins = rng.binomial(64, [1 / (1 + 10 ** (-lead / 400)) for lead in (100, 150)]).tolist()
        by_pair = {pair: DuelResults(won, 64 - won) for pair, won in zip([(1, 0), (2, 1)], wins, strict=True)}
        low, high = fit_ratings(by_pair, {0: Rating(0)})[2].interval
        covered += low < 250 < high
    assert covered / 400 == pytest.approx(0.95, abs=0.03)


def test_a_performance_comes_from_near_opponents_and_is_finite_after_a_sweep():
    results = {rating: expected_tally(250 - rating, 10_000) for rating in (0, 200, 500)}
    results[-2000] = DuelResults(9900, 100)  # own goals
    assert performance(results, {rating: rating for rating in results}).mu == pytest.approx(250, abs=1)
    assert 500 < performance({0: DuelResults(64)}, {0: 0}).mu < performance({0: DuelResults(640)}, {0: 0}).mu < 1500


def test_flukes_against_a_far_weaker_player_do_not_pull_a_rating_on_the_scale():
    strengths = {"idle": 0, "rung": 800, "near": 900, "far": 1400, "further": 1450}
    by_pair = {(a, b): expected_tally(strengths[a] - strengths[b], 100_000) for a, b in combinations(strengths, 2)}
    by_pair |= {pair: DuelResults(3_000, 97_000) for pair in by_pair if pair[0] == "idle"}  # own goals
    ratings = place_on_scale(by_pair, {name: Rating(strengths[name]) for name in ("idle", "rung")})
    assert {name: rating.mu for name, rating in ratings.items()} == pytest.approx(strengths, abs=1)


def test_between_equals_a_lead_is_seldom_ever_clear_and_between_others_it_soon_is():
    def duels_until_clear(chance, rng):
        wins = np.cumsum(rng.random(300) < chance).tolist()
        return next((count for count, won in enumerate(wins, 1) if is_lead_clear(won, count - won)), np.inf)

    rng = np.random.default_rng(0)
    assert 0.01 < np.isfinite([duels_until_clear(0.5, rng) for _ in range(600)]).mean() <= 0.05
    assert np.median([duels_until_clear(0.25, rng) for _ in range(200)]) < 40


@pytest.mark.parametrize("games", [1, 2, 5, 50])
@pytest.mark.parametrize("mean", [0.3, 2, 15])
def test_the_interval_of_a_games_goals_covers_the_truth(games, mean):
    low, high = np.transpose(list(map(count_interval, np.random.default_rng(0).poisson(mean, (400, games)).tolist())))
    assert np.mean((low <= mean) & (mean <= high)) >= 0.92
    assert low.min() >= 0
