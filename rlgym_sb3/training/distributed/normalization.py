"""Merges the ranks' VecNormalize statistics."""

from collections.abc import Mapping, Sequence

import numpy as np

from rlgym_sb3.backends.buffers import Array


def merged(common: Mapping[str, Array], of_ranks: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    """What one normaliser would hold that had gone on from `common` with the samples of them all.

    Each rank's own has gone on from `common`, which must count only once. All are in the form of `statistics_of`.
    """
    result: dict[str, Array] = {}
    for key in (name.removeprefix("count.") for name in common if name.startswith("count.")):
        names = [f"{field}.{key}" for field in ("mean", "var", "count")]
        common_mean, common_var, common_count = (common[name] for name in names)
        # Sums of the deviations from the common mean, which are small.
        total, deviations, squares = common_count, np.zeros_like(common_mean), common_count * common_var
        for mean, var, count in ([own[name] for name in names] for own in of_ranks):
            total = total + (count - common_count)
            deviations = deviations + count * (mean - common_mean)
            squares = squares + (count * (var + (mean - common_mean) ** 2) - common_count * common_var)
        shift = deviations / total
        moments = (common_mean + shift, np.maximum(squares / total - shift**2, 0), total)
        result |= {name: np.array(own) for name, own in zip(names, moments, strict=True)}
    return result
