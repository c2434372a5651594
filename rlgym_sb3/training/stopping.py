"""Lets Ctrl-C end a training between two steps, where the model is whole."""

import errno
import os
import signal
import threading
from contextlib import ExitStack
from pathlib import Path
from types import FrameType
from typing import Any

from rlgym_sb3.common.console_closing import hanging_up_with_the_console
from rlgym_sb3.common.interrupts import set_stopping
from rlgym_sb3.common.processes import HANG_UP, STOP_SIGNALS


class StopOnSignal:
    """While it is entered, SIGINT, SIGTERM or a hang-up sets `requested`, which a loop looks at after each step.
    Work that is `abandonable`, such as an evaluation, ends at once.

    A further SIGINT or SIGTERM raises KeyboardInterrupt. A hang-up does not, as a closing terminal often sends two.
    On Windows, Ctrl-Break and the closing of the console are hang-ups. One that is entered within another shares its
    request.

    :param is_a_rank: torchrun answers one rank's death with a SIGTERM to the others, which must not end them before
        they have said why they fail. So after an exception, that handler stays.
    """

    def __init__(self, is_a_rank: bool = False) -> None:
        self._is_a_rank = is_a_rank
        self._is_requested = False
        self.may_interrupt = True
        self._has_had_a_signal = False
        self._previous_handlers: dict[int, Any] = {}
        self._console = ExitStack()
        self._outer: StopOnSignal | None = None

    @property
    def requested(self) -> bool:
        """Something other than a signal may set it too."""
        return self._is_requested

    @requested.setter
    def requested(self, is_requested: bool) -> None:
        self._is_requested = is_requested
        set_stopping(is_requested)

    def __enter__(self) -> "StopOnSignal":
        if threading.current_thread() is threading.main_thread():  # Python allows handlers nowhere else
            for number in STOP_SIGNALS:
                if number == HANG_UP and signal.getsignal(number) == signal.SIG_IGN:  # as under nohup
                    continue
                self._previous_handlers[number] = signal.signal(number, self._handle)
            self._console.enter_context(hanging_up_with_the_console())
            if isinstance(outer := getattr(self._previous_handlers[signal.SIGINT], "__self__", None), StopOnSignal):
                self._outer = outer
                self._is_requested |= outer.requested
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        self.may_interrupt = False
        self._console.close()
        if self._is_a_rank and kind is not None:
            self._previous_handlers.pop(signal.SIGTERM, None)
        for number, handler in self._previous_handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        if self._outer is not None:
            self._outer.requested |= self.requested
        else:
            set_stopping(False)  # Last, so that no signal can leave it set for whatever this process does next.

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if number == HANG_UP:
            _discard_output_to_closed_terminal()
        elif self._has_had_a_signal and self.may_interrupt:
            self.may_interrupt = False
            raise KeyboardInterrupt
        self._has_had_a_signal = True
        self.requested = True


def _discard_output_to_closed_terminal() -> None:
    """Each print would raise, on the way to saving."""
    for stream in (1, 2):
        try:
            os.write(stream, b"")
        except OSError as error:
            if error.errno == errno.EIO:
                with Path(os.devnull).open("wb") as nowhere:
                    os.dup2(nowhere.fileno(), stream)
