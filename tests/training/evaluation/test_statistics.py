"""Intervals and ratings."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlgym_sb3.training.evaluation.duels import DuelResults
from rlgym_sb3.training.evaluation.intervals import mean_interval, share_interval
from rlgym_sb3.training.evaluation.ratings import performance_rating, rate_players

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


@pytest.mark.parametrize("duels", [20, 200])
@pytest.mark.parametrize("strengths", [[0, 100, 200, 300], [300, 0, 900, 200, 100]])
def test_openskill_puts_players_in_the_order_of_their_strength(strengths, duels):
    pairs = combinations(range(len(strengths)), 2)
    skills = rate_players(
        len(strengths), {(a, b): expected_tally(strengths[a] - strengths[b], duels) for a, b in pairs}
    )
    assert list(np.argsort([skill.mu for skill in skills])) == list(np.argsort(strengths))


def test_equal_players_get_equal_ratings_whatever_their_places():
    skills = rate_players(3, dict.fromkeys(combinations(range(3), 2), DuelResults(80, 80, 40)))
    assert np.ptp([skill.mu for skill in skills]) < skills[0].sigma / 2


def test_a_performance_is_the_elo_rating_that_explains_the_results():
    assert performance_rating(
        [(rating, expected_tally(250 - rating, 10_000)) for rating in (0, 200, 500)]
    ) == pytest.approx(250, abs=1)
    assert 500 < performance_rating([(0, DuelResults(64))]) < performance_rating([(0, DuelResults(640))]) < 1500
