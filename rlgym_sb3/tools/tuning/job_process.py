"""The life of a job's process. It loads torch only once it has been kept to its cores."""

import gc
import itertools
import os
import pickle
import shutil
import sys
import threading
import warnings
from collections.abc import Callable
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import psutil

from rlgym_sb3 import _core
from rlgym_sb3.common.pickling import CloudpickleWrapper, OpeningError
from rlgym_sb3.common.processes import CLOSE, exit_with_descendants
from rlgym_sb3.common.trust import trusting


def serve(connection: _core.WorkerLine, scratch: str, *cores: int) -> None:
    if sys.stderr is not None:  # What a trial prints must not mix with the tuner's results.
        os.dup2(2, 1)
    if cores and sys.platform != "darwin":  # before torch starts its threads, as they inherit it
        psutil.Process().cpu_affinity(list(cores))
    inbox: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=_listen, args=(connection, inbox, scratch), daemon=True).start()
    warnings.showwarning = lambda message, *_: print(f"warning, in a trial: {message}", file=sys.stderr)

    def report(evaluation: object) -> bool:
        connection.reply(pickle.dumps(evaluation))
        return bool(inbox.get())

    for count in itertools.count():
        folder, sys.path[:], trust, packed = inbox.get()
        os.chdir(folder)
        with trusting(trust):
            connection.reply(pickle.dumps(_carry_out(packed, Path(scratch), report)))
        gc.collect()  # A model and its callbacks form cycles, which hold its buffers.
        if count == 0:
            gc.freeze()  # Or each collection would walk all that torch has loaded.


def _carry_out(packed: CloudpickleWrapper[Any], scratch: Path, report: Callable[[Any], bool]) -> object:
    from rlgym_sb3.tools.tuning.messages import Outcome

    try:
        request = packed.open()
    except OpeningError as error:
        cause = f"a job's process cannot load the env: {error.__cause__!r}. Move it to a module."
        return Outcome(cause, is_mistake=True)
    return request.carry_out(scratch, report)


def _listen(connection: _core.WorkerLine, inbox: SimpleQueue[Any], scratch: str) -> None:
    """In a thread, so that a trial's files are removed even if the tuner is killed in the middle of it."""
    try:
        while (message := connection.receive()) is not None and message != CLOSE:
            inbox.put(pickle.loads(message))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        exit_with_descendants()
