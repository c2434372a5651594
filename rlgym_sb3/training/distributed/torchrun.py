"""Uses torchrun's store of keys and values to find the other ranks, and to go on with a run after a restart."""

import hashlib
import os
import secrets
import time
from collections.abc import Mapping
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any

import torch.distributed

from rlgym_sb3.common.errors import TrainingError, UsageError
from rlgym_sb3.training.distributed.rank import Rank

dist: Any = torch.distributed  # It exports its stores only in builds that have them, so mypy sees none.

_TIME_TO_ARRIVE = timedelta(minutes=10)
_SECONDS_BETWEEN_LOOKS = 0.05
_THIS_PROCESS = secrets.token_hex(8)


@cache
def job_store() -> Any:
    """It usually outlasts a restart of the ranks, with all that they had put in it."""
    if not dist.is_available():
        raise UsageError("this build of torch has no torch.distributed. Train without torchrun.")
    store, _, _ = next(dist.rendezvous("env://", timeout=_TIME_TO_ARRIVE))
    return dist.PrefixStore("rlgym_sb3", store)


def fresh_store(rank: Rank) -> Any:
    """An empty part of the store, the same in every rank. It returns once they have all come.

    In a used part, gloo would read the addresses of ranks that have ended. The count of restarts cannot name the part,
    as each machine's torchrun has its own.
    """
    store, token = job_store(), secrets.token_hex(8)
    if rank.index:
        store.set(f"request/{rank.index}", token)
        part = store.get(f"answer/{token}").decode()
        store.set(f"{part}/came/{rank.index}", "1")
        return dist.PrefixStore(part, store)
    deadline = time.monotonic() + _TIME_TO_ARRIVE.total_seconds()
    while missing := [index for index in range(1, rank.size) if not store.check([f"{token}/came/{index}"])]:
        if time.monotonic() > deadline:
            raise TrainingError(f"rank {missing[0]} has not come in {_TIME_TO_ARRIVE.total_seconds():.0f} seconds")
        for request in (f"request/{index}" for index in missing):
            if store.check([request]):
                store.set(f"answer/{store.get(request).decode()}", token)
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    return dist.PrefixStore(token, store)


def remember(arguments: Mapping[str, Any], run: Path) -> None:
    """:param arguments: The command's, as a script may train several runs."""
    if Rank.from_environment():
        job_store().set(_key(arguments), f"{_THIS_PROCESS} {os.fsencode(run).hex()}")


def run_before_restart(arguments: Mapping[str, Any], is_repeatable: bool) -> Path | None:
    """None if this is no restart.

    :param is_repeatable: Whether the command would go on with its run in any case.
    """
    if not Rank.from_environment():
        return None
    # Where machines join or leave, torchrun restarts the ranks without counting it.
    if job_store().check([key := _key(arguments)]):
        process, run = job_store().get(key).decode().split()
        return None if process == _THIS_PROCESS else Path(os.fsdecode(bytes.fromhex(run)))
    if os.environ.get("TORCHELASTIC_RESTART_COUNT", "0") != "0" and not is_repeatable:
        raise UsageError(
            "torchrun has restarted this job, and has no record of a run that it had opened, so the command is not "
            "repeated. If there is a run, go on with --resume RUN alone."
        )
    return None


def _key(arguments: Mapping[str, Any]) -> str:
    return f"run/{hashlib.sha256(ascii(sorted(arguments.items())).encode()).hexdigest()}"
