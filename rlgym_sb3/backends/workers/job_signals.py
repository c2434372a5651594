"""The signals that ask a training to stop, which a scheduler or a terminal may send to every process of the job."""

import os
import signal
import sys

if sys.platform == "win32":
    HANG_UP = signal.SIGBREAK
else:
    HANG_UP = signal.SIGHUP

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, HANG_UP)


def leave_to_parent() -> None:
    """Make this worker outlast them, so that the parent can save and then close it."""
    # Programs that the env starts would inherit SIG_IGN. They do not inherit a handler.
    previous = {
        number: signal.signal(number, lambda number, frame: None)
        for number in STOP_SIGNALS
        if signal.getsignal(number) != signal.SIG_IGN
    }
    if sys.platform != "win32":
        for number in previous:
            signal.siginterrupt(number, False)

        def restore() -> None:
            while previous:
                signal.signal(*previous.popitem())
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)

        # A fork does inherit handlers. The signals wait meanwhile, so that an early one is not lost on the child.
        os.register_at_fork(
            before=lambda: signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS),
            after_in_parent=lambda: signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS),
            after_in_child=restore,
        )
