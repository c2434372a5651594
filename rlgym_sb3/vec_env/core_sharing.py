"""Stops torch's idle threads from spinning on the cores that the matches need.

On Linux torch uses GNU OpenMP, whose threads spin for several milliseconds after each operation: about as long as a
step takes, so the matches would lose up to half of their speed. GOMP_SPINCOUNT is read only as torch loads, which is
usually before this package does. But the runtime also stops spinning while it has more threads than there are cores,
and it gives every thread that uses torch a team of its own. So a thread that uses torch once and then sleeps is enough.
"""

import math
import os
import sys
import threading
import weakref

import torch

_ELEMENTS_WORTH_A_TEAM = 1 << 17


class CoreSharing:
    """In force until it is closed or dropped. It does nothing where there are cores for everyone."""

    def __init__(self, n_workers: int) -> None:
        release = threading.Event()
        self._finalizer = weakref.finalize(self, release.set)
        self._finalizer.atexit = False
        self._sleepers = []
        for _ in range(_sleepers_needed(n_workers)):
            has_team = threading.Event()
            sleeper = threading.Thread(
                target=_hold_a_team, args=(has_team, release), name="rlgym-sb3-idle", daemon=True
            )
            sleeper.start()
            has_team.wait()
            self._sleepers.append(sleeper)

    def close(self) -> None:
        self._finalizer()
        for sleeper in self._sleepers:
            sleeper.join()


def _sleepers_needed(n_workers: int) -> int:
    if sys.platform == "linux":
        cores, spinners = len(os.sched_getaffinity(0)), torch.get_num_threads() - 1
        if spinners and n_workers + spinners > cores:
            return math.ceil(cores / spinners) - 1
    return 0


def _hold_a_team(has_team: threading.Event, release: threading.Event) -> None:
    try:
        torch.ones(_ELEMENTS_WORTH_A_TEAM, device="cpu").neg_()
    finally:
        has_team.set()
    release.wait()
