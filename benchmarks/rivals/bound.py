"""The most steps a second that the job's matrix products allow, were everything else free."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise, product
from typing import Any

import torch

from benchmarks.plain_loop import N_ACTIONS
from benchmarks.rivals.envs import sample_observation
from benchmarks.rivals.jobs import Job
from rlgym_sb3.algorithms.ppo.dense import PREFERS_ONEDNN, run_layers
from rlgym_sb3.algorithms.ppo.precision import has_bfloat16
from rlgym_sb3.algorithms.ppo.thread_pool import thread_pool, thread_pool_size

_SECONDS_A_TURN = 0.1


def flop_a_step(job: Job) -> int:
    """A forward pass to act; and in each epoch another, with gradients for the weights and for all but the inputs."""
    hidden = [len(sample_observation(job)), *[job.width] * job.depth]
    forward = sum(2 * inputs * outputs for last in (N_ACTIONS, 1) for inputs, outputs in pairwise([*hidden, last]))
    first_layers = 2 * 2 * hidden[0] * job.width
    return forward + job.epochs * (3 * forward - first_layers)


def offers_bfloat16(device: str) -> bool:
    return has_bfloat16(torch.device(device))


def measure_bound(job: Job, threads: int, rounds: int) -> dict[str, Any]:
    """Each kind of product runs a hidden layer, in whichever way is fastest.

    The ways are each share of a batch, with the threads sharing one product or each making its own.
    """
    torch.set_num_threads(threads)
    device = torch.device(job.device)
    kinds = {"torch's float32": (torch.float32, False)}
    if device.type == "cpu" and PREFERS_ONEDNN:
        kinds["oneDNN's float32"] = (torch.float32, True)
    if has_bfloat16(device):
        kinds["bfloat16"] = (torch.bfloat16, True)
    sizes = [job.batch // pieces for pieces in (1, 4, 8)]
    ways = list(product(sizes, (False, True) if device.type == "cpu" else (False,)))
    rates: dict[tuple[str, tuple[int, bool]], list[float]] = {key: [] for key in product(kinds, ways)}
    for _, (kind, (size, is_apart)) in product(range(rounds), rates):
        dtype, is_ours = kinds[kind]
        layer = torch.nn.Linear(job.width, job.width, device=device, dtype=dtype).requires_grad_(False)
        inputs = torch.randn(size, job.width, device=device, dtype=dtype)
        multiply = partial(run_layers, [layer], inputs) if is_ours else partial(layer, inputs)
        measure = partial(_calls_a_second, multiply)
        calls = sum(thread_pool().map(measure, [device] * thread_pool_size())) if is_apart else measure(device)
        rates[kind, (size, is_apart)].append(2 * size * job.width**2 * calls / 1e9)
    best = {kind: max(statistics.median(rates[kind, way]) for way in ways) for kind in kinds}
    return {"flop_a_step": flop_a_step(job), "gflops": best}


def _calls_a_second(multiply: Callable[[], object], device: torch.device) -> float:
    def now() -> float:
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return time.perf_counter()

    multiply()
    calls, start = 0, now()
    while time.perf_counter() - start < _SECONDS_A_TURN:
        multiply()
        calls += 1
    return calls / (now() - start)
