"""Fixes each match's number of agents where an env draws a new one at every reset."""

import math
import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

# A size of frequency p is missed 100 / p times running with a chance of e^-100. That leaves room for a
# survey that overrated p fivefold.
_DRAWS_FOR_EACH_EXPECTED = 100
_FEWEST_DRAWS = 1000


class AgentCount(NamedTuple):
    n_agents: int
    max_draws: int
    """Resets to try before concluding that the env no longer gives this size."""


def allot(sizes_seen: Sequence[Counter[int]]) -> list[AgentCount]:
    """Give each match a size that it has drawn itself, so that sizes get matches in proportion to their frequency."""
    shares = [{size: count / seen.total() for size, count in sorted(seen.items())} for seen in sizes_seen]
    owed: defaultdict[int, float] = defaultdict(float)
    for match_shares in shares:
        for size, share in match_shares.items():
            owed[size] += share
    frequency = {size: matches / len(shares) for size, matches in owed.items()}

    # Matches with the least choice go first, and the others make up the difference.
    chosen = [0] * len(shares)
    candidates = Counter(size for match_shares in shares for size in match_shares)
    for match in sorted(range(len(shares)), key=lambda match: len(shares[match])):
        chosen[match] = max(shares[match], key=lambda size: owed[size] / candidates[size])
        owed[chosen[match]] -= 1
        candidates.subtract(shares[match].keys())

    for size in sorted(frequency.keys() - set(chosen)):
        warnings.warn(
            f"{frequency[size]:.1%} of resets have {size} agents, too few to earn one of {len(chosen)} matches, "
            "so that size will not be played. Use more matches.",
            stacklevel=6,
        )
    return [AgentCount(size, draws_allowed(frequency[size])) for size in chosen]


def draws_allowed(frequency: float) -> int:
    return max(_FEWEST_DRAWS, math.ceil(_DRAWS_FOR_EACH_EXPECTED / frequency))
