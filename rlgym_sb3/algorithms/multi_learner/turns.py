"""A function that can be paused anywhere in its calls, which lets a stock `learn()` wait in the middle of a step."""

import contextvars
import ctypes
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

import numpy as np
import torch

# Ctrl-C does not end a wait on Windows, nor anywhere when the system hands the signal to another thread.
_SECONDS_BETWEEN_SIGNAL_CHECKS = 0.05


class Cancelled(BaseException):
    """Unwinds a thread. Like KeyboardInterrupt, it passes through `except Exception`."""


class TurnThread:
    """Runs only while its owner waits in `take_turn` or `cancel`, so nothing that the two share needs a lock."""

    def __init__(self, name: str, function: Callable[[], None]) -> None:
        self.error: BaseException | None = None
        self._function = function
        self._adopt_settings = _owners_settings()
        self._thread = threading.Thread(target=contextvars.copy_context().run, args=[self._run], name=name, daemon=True)
        # Unlike a semaphore, these are written in C, so an interrupt cannot leave one half changed.
        self._to_thread: SimpleQueue[None] = SimpleQueue()
        self._to_owner: SimpleQueue[None] = SimpleQueue()
        self.has_turn = self._is_cancelled = self._may_be_interrupted = False
        self._interrupting = threading.Lock()

    def is_current(self) -> bool:
        return threading.current_thread() is self._thread

    def take_turn(self) -> None:
        """Let the function run until it pauses or ends. What it raises is left in `error`."""
        if self._thread.ident is None:
            self._thread.start()
        self.has_turn = True
        self._to_thread.put(None)
        while self.has_turn:
            with suppress(Empty):
                self._to_owner.get(timeout=_SECONDS_BETWEEN_SIGNAL_CHECKS)
                self.has_turn = False

    def pause(self) -> None:
        """Called by the function: wait for the next turn."""
        if not self._is_cancelled:
            self._to_owner.put(None)
            self._to_thread.get()
        if self._is_cancelled:
            raise Cancelled

    def cancel(self) -> None:
        """Raise `Cancelled` in the function, wherever it is, and wait for the thread to end."""
        self._is_cancelled = True
        with self._interrupting:
            # Ctrl-C has reached the owner in mid-turn, and the next pause may be minutes of training away.
            if self.has_turn and self._may_be_interrupted:
                ident = ctypes.c_ulong(self._thread.ident or 0)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, ctypes.py_object(Cancelled))
        self._to_thread.put(None)
        while self._thread.is_alive():
            self._thread.join(_SECONDS_BETWEEN_SIGNAL_CHECKS)

    def _run(self) -> None:
        try:
            try:
                self._may_be_interrupted = True
                self._to_thread.get()
                if not self._is_cancelled:
                    self._adopt_settings()
                    self._function()
            finally:
                with self._interrupting:
                    self._may_be_interrupted = False
        except Cancelled:
            pass
        except BaseException as error:
            self.error = error
        self._to_owner.put(None)


def _owners_settings() -> Callable[[], None]:
    """A function that gives another thread those of this thread's settings that a new thread does not inherit."""
    n_threads, float_errors = torch.get_num_threads(), np.geterr()
    gpu = torch.cuda.current_device() if torch.cuda.is_initialized() else None  # type: ignore[no-untyped-call]

    def adopt() -> None:
        # Asking is what applies the count to this thread: a matrix product that came first would use every core.
        if torch.get_num_threads() != n_threads:
            torch.set_num_threads(n_threads)
        np.seterr(**float_errors)
        if gpu is not None:
            torch.cuda.set_device(gpu)

    return adopt
