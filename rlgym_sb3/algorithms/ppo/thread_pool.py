"""Threads that each take whole chunks of a batch through a network, on one core.

torch would share every operation between the cores, which then wait for each other after each one, and read what the
others wrote. A chunk stays in its core's cache from the first layer to the last, and a fast core simply takes more.
"""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import torch

# Only with OpenMP is the number of threads each caller's own.
_IS_POSSIBLE = "parallel backend: OpenMP" in torch.__config__.parallel_info()


def thread_pool_size() -> int:
    # A training in another thread may outlast the main one, after which Python's pools refuse all work.
    return torch.get_num_threads() if _IS_POSSIBLE and threading.main_thread().is_alive() else 1


def thread_pool() -> ThreadPoolExecutor:
    return _thread_pool_of(thread_pool_size(), os.getpid())


@lru_cache(maxsize=1)
def _thread_pool_of(size: int, process: int) -> ThreadPoolExecutor:
    """:param process: A forked one has none of its parent's threads."""
    everyone = threading.Barrier(size)

    def keep_to_one_core(_: int) -> None:
        torch.get_num_threads()  # A thread's first use of torch sets its number, which would undo ours.
        torch.set_num_threads(1)
        everyone.wait()

    threads = ThreadPoolExecutor(size, "rlgym-sb3-ppo")
    try:
        list(threads.map(keep_to_one_core, range(size)))
    finally:
        everyone.abort()
        torch.set_num_threads(size)  # They have also set the number for threads to come.
    return threads
