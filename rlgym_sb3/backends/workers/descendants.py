"""Ends the programs that a worker's envs have started, such as a renderer, when the worker ends."""

import subprocess
import sys

if sys.platform == "win32":
    import ctypes
    from ctypes.wintypes import HANDLE

    _EXTENDED_LIMIT_INFORMATION = 9
    _KILL_ON_JOB_CLOSE = 0x2000

    def end_descendants_on_exit() -> None:
        """Join a job that only this process holds, so that Windows ends its members however this process ends."""
        kernel = ctypes.WinDLL("kernel32")
        kernel.CreateJobObjectW.restype = kernel.GetCurrentProcess.restype = HANDLE
        job = HANDLE(kernel.CreateJobObjectW(None, None))
        # JOBOBJECT_EXTENDED_LIMIT_INFORMATION is 144 bytes, with LimitFlags at byte 16.
        limits = (ctypes.c_uint32 * 36)(0, 0, 0, 0, _KILL_ON_JOB_CLOSE)
        kernel.SetInformationJobObject(job, _EXTENDED_LIMIT_INFORMATION, limits, ctypes.sizeof(limits))
        kernel.AssignProcessToJobObject(job, HANDLE(kernel.GetCurrentProcess()))

    def kill_with_descendants(worker: subprocess.Popen[bytes]) -> None:
        worker.kill()

else:
    import atexit
    import os
    import signal
    from contextlib import suppress

    def end_descendants_on_exit() -> None:
        """For a worker that has no parent left to do it. The worker itself outlasts SIGTERM."""
        worker = os.getpid()

        @atexit.register
        def end() -> None:
            if os.getpid() == worker:  # not a fork of it
                _signal_group(worker, signal.SIGTERM)

    def kill_with_descendants(worker: subprocess.Popen[bytes]) -> None:
        """A worker leads a process group, which lasts as long as any member does."""
        _signal_group(worker.pid, signal.SIGKILL)

    def _signal_group(leader: int, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):  # macOS gives the second for a group of zombies
            os.killpg(leader, number)
