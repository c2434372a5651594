"""torchrun restarts a job by running its command again, which must go on with the run that it had opened."""

import hashlib
import os
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.training.distributed.rank import Rank
from rlgym_sb3.training.distributed.rendezvous import job_store

_THIS_PROCESS = secrets.token_hex(8)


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
