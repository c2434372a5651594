"""95% confidence intervals."""

import math
from collections.abc import Sequence

import numpy as np

_Z = 1.96
# Student's t for 1 to 4 degrees of freedom, below which the expansion that follows is poor.
_T_OF_FEW = (12.71, 4.30, 3.18, 2.78)

Interval = tuple[float, float]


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
