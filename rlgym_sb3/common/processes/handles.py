"""The files and pipes that a child process inherits, on Unix and on Windows."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from typing import IO, Any

if sys.platform == "win32":
    import msvcrt

    def handle_of(file: IO[bytes]) -> int:
        """The number by which Rust, and a process that inherits it, know `file`."""
        return msvcrt.get_osfhandle(file.fileno())

    def adopt(handle: int) -> IO[bytes]:
        """Own a handle that this process inherited, and keep it from programs that this one starts."""
        os.set_handle_inheritable(handle, False)
        return os.fdopen(msvcrt.open_osfhandle(handle, 0), "rb", buffering=0)

    def inheriting(handles: Sequence[int]) -> dict[str, Any]:
        """`Popen` arguments for a process that inherits just `handles`, and that Ctrl-C does not reach."""
        for handle in handles:
            os.set_handle_inheritable(handle, True)
        startup = subprocess.STARTUPINFO(lpAttributeList={"handle_list": list(handles)})
        return {"startupinfo": startup, "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}

else:

    def handle_of(file: IO[bytes]) -> int:
        return file.fileno()

    def adopt(handle: int) -> IO[bytes]:
        os.set_inheritable(handle, False)
        return os.fdopen(handle, "rb", buffering=0)

    def inheriting(handles: Sequence[int]) -> dict[str, Any]:
        return {"pass_fds": handles, "start_new_session": True}


def pipe() -> tuple[IO[bytes], IO[bytes]]:
    """The reading and the writing end."""
    reader, writer = os.pipe()
    return _off_stdio(os.fdopen(reader, "rb", buffering=0)), _off_stdio(os.fdopen(writer, "wb", buffering=0))


def anonymous_file() -> IO[bytes]:
    """A file that the system removes when its last holder goes, however that happens."""
    if sys.platform == "linux" and hasattr(os, "memfd_create"):
        # Never written to disk, and not held to the 64 MB that containers give /dev/shm.
        return _off_stdio(os.fdopen(os.memfd_create("rlgym_sb3"), "r+b", buffering=0))
    return _off_stdio(tempfile.TemporaryFile(buffering=0))


def _off_stdio(file: IO[bytes]) -> IO[bytes]:
    """A new file takes the number of a closed standard stream, where a child would replace it or print into it."""
    with ExitStack() as too_low:
        while file.fileno() <= 2:
            too_low.enter_context(file)
            file = os.fdopen(os.dup(file.fileno()), file.mode, buffering=0)
    return file
