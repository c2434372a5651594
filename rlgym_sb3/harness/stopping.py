"""Lets Ctrl-C end a training between two steps, where the model is whole."""

import signal
import threading
from types import FrameType
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback


class StopOnSignal(BaseCallback):
    """While it is entered, SIGINT or SIGTERM stops learning at the next step, and a second one stops it at once."""

    def __init__(self) -> None:
        super().__init__()
        self.requested = False
        self.may_interrupt = True
        self._previous_handlers: dict[int, Any] = {}

    def __enter__(self) -> "StopOnSignal":
        if threading.current_thread() is threading.main_thread():  # Python allows handlers nowhere else
            for number in (signal.SIGINT, signal.SIGTERM):
                self._previous_handlers[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._previous_handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self.requested and self.may_interrupt:
            self.may_interrupt = False
            raise KeyboardInterrupt
        self.requested = True

    def _on_step(self) -> bool:
        return not self.requested
