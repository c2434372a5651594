"""A job's process. Orders come on its standard input and answers go to its standard output. It ends with the input."""

import gc
import itertools
import os
import pickle
import shutil
import signal
import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import IO, Any

import psutil

from rlgym_sb3.backends.workers.descendants import end_descendants_on_exit
from rlgym_sb3.common.trust import trusting


def serve(scratch: str, *cores: str) -> None:
    # Kept from the user's code, which may print or read.
    orders, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with Path(os.devnull).open("r+b") as nowhere:
        os.dup2(nowhere.fileno(), 0)
        os.dup2(2 if sys.stderr else nowhere.fileno(), 1)
    if cores and sys.platform != "darwin":  # before any thread is started, as they inherit it
        psutil.Process().cpu_affinity([int(core) for core in cores])
    end_descendants_on_exit()
    inbox: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=_listen, args=(orders, inbox, scratch), daemon=True).start()
    warnings.showwarning = lambda message, *_: print(f"warning, in a trial: {message}", file=sys.stderr)

    def send(message: object) -> None:
        with suppress(OSError):  # The tuner has gone, which the listener is about to find.
            pickle.dump(message, answers)
            answers.flush()

    def report(evaluation: object) -> bool:
        send(evaluation)
        return bool(inbox.get())

    for count in itertools.count():
        folder, paths, trust, parcel = inbox.get()
        with trusting(trust):
            send(_carry_out(folder, paths, parcel, Path(scratch), report))
        gc.collect()  # A model and its callbacks form cycles, which hold its buffers.
        if count == 0:
            gc.freeze()  # Or each collection would walk all that torch has loaded.


def _carry_out(folder: str, paths: list[str], parcel: bytes, scratch: Path, report: Callable[[Any], bool]) -> object:
    from rlgym_sb3.tools.tuning.messages import Outcome

    os.chdir(folder)
    sys.path[:] = paths
    try:
        order = pickle.loads(parcel)
    except Exception as error:
        return Outcome(f"a job's process cannot load the env: {error!r}. Move it to a module.", is_mistake=True)
    return order.carry_out(scratch, report)


def _listen(orders: IO[bytes], inbox: SimpleQueue[Any], scratch: str) -> None:
    try:
        while True:
            inbox.put(pickle.load(orders))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        if sys.platform != "win32":
            os.killpg(os.getpid(), signal.SIGKILL)
        os._exit(0)
