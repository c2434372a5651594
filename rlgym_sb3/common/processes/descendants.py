"""Ends the programs that a child process has started, such as an env's renderer, when the child ends."""

import os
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

    def kill_with_descendants(child: subprocess.Popen[bytes]) -> None:
        child.kill()

    def exit_with_descendants() -> None:
        os._exit(0)

else:
    import atexit
    import signal
    from contextlib import suppress

    def end_descendants_on_exit() -> None:
        """For a child that has no parent left to do it. An env worker itself outlasts SIGTERM."""
        child = os.getpid()

        @atexit.register
        def end() -> None:
            if os.getpid() == child:  # not a fork of it
                _signal_group(child, signal.SIGTERM)

    def kill_with_descendants(child: subprocess.Popen[bytes]) -> None:
        """A child leads a process group, which lasts as long as any member does."""
        _signal_group(child.pid, signal.SIGKILL)

    def exit_with_descendants() -> None:
        _signal_group(os.getpid(), signal.SIGKILL)

    def _signal_group(leader: int, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):  # macOS gives the second for a group of zombies
            os.killpg(leader, number)
