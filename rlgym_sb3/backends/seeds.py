"""Gives each match its own seed."""

import numpy as np


def match_seeds(seed: int | None, n_matches: int) -> list[int]:
    """Hashed, because under SB3's `seed + row` the seeds 0 and 2 would share all but one of their matches."""
    seeds: list[int] = np.random.SeedSequence(seed).generate_state(n_matches, np.uint64).tolist()
    return seeds
