"""95% confidence intervals, and a test at the same level."""

import math
from collections.abc import Sequence

import numpy as np

_Z = 1.96
# Student's t for 1 to 4 degrees of freedom, below which the expansion that follows is poor.
_T_OF_FEW = (12.71, 4.30, 3.18, 2.78)

Interval = tuple[float, float]


def normal_interval(mean: float, standard_error: float) -> Interval:
    return mean - _Z * standard_error, mean + _Z * standard_error


def is_lead_clear(wins: int, losses: int) -> bool:
    """Between equal players it is ever true with a chance of at most 5%, however often it is asked as they play.

    It compares the results' likelihood under a uniform prior on the chance of a win with that under a chance of a half.
    By Ville's inequality, that ratio reaches 20 at most one time in 20.
    """
    log_beta = math.lgamma(wins + 1) + math.lgamma(losses + 1) - math.lgamma(wins + losses + 2)
    return log_beta + (wins + losses) * math.log(2) >= math.log(20)


def share_interval(ones: float, halves: float, zeros: float) -> Interval:
    """For the mean of results of 1, 0.5 and 0. As in Agresti and Coull's, two more of each extreme are added."""
    counts, values = np.array([ones + 2, halves, zeros + 2]), np.array([1, 0.5, 0])
    mean = counts @ values / counts.sum()
    margin = _Z * math.sqrt(counts @ (values - mean) ** 2) / counts.sum()
    return float(max(0, mean - margin)), float(min(1, mean + margin))


def mean_interval(values: Sequence[float]) -> Interval | None:
    """None for a single value, which says nothing of the spread."""
    if (freedom := len(values) - 1) < 1:
        return None
    expansion = _Z + (_Z**3 + _Z) / (4 * freedom) + (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / (96 * freedom**2)
    t = _T_OF_FEW[freedom - 1] if freedom <= len(_T_OF_FEW) else expansion
    mean, margin = np.mean(values), t * np.std(values, ddof=1) / math.sqrt(len(values))
    return float(mean - margin), float(mean + margin)


def count_interval(counts: Sequence[int]) -> Interval:
    """For the mean of counts, such as a game's goals.

    A few games can have the same count by chance, so it is never narrower than Wilson's interval for Poisson's counts.
    """
    total, n = sum(counts), len(counts)
    middle, margin = (total + _Z**2 / 2) / n, _Z * math.sqrt(total + _Z**2 / 4) / n
    low, high = mean_interval(counts) or (middle, middle)
    return max(0.0, min(low, middle - margin)), max(high, middle + margin)
