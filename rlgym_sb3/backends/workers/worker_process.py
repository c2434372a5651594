"""The life of a worker process, and the messages that it understands."""

import pickle
import sys
import traceback
from collections.abc import Callable
from typing import IO, Any, NamedTuple

import numpy as np

from rlgym_sb3 import _core
from rlgym_sb3.backends.buffers import BufferLayout, Buffers
from rlgym_sb3.backends.workers.job_signals import leave_to_parent
from rlgym_sb3.backends.workers.match_group import MatchGroup
from rlgym_sb3.backends.workers.pickling import ToParentPickler
from rlgym_sb3.common.errors import MatchError, MissingAttributeError, UsageError
from rlgym_sb3.common.pickling import OpeningError
from rlgym_sb3.common.processes.children import CLOSE
from rlgym_sb3.common.processes.handles import adopt, handle_of

Request = Callable[[MatchGroup], Any]

# Any other message but CLOSE is a pickled Request or Reply.
STEP = STEPPED = b""


class Reply(NamedTuple):
    result: bytes = b""
    """Pickled apart, so that the rest can be read without it."""
    error: Exception | None = None
    has_torch: bool = False


class _ServedGroup(MatchGroup):
    """Repeats a step's fault until the next reset, as a parent that was interrupted has not seen it."""

    _fault: MatchError | None = None

    def step(self) -> None:
        if self._fault is not None:
            raise self._fault
        try:
            super().step()
        except MatchError as fault:
            self._fault = fault
            raise

    def reset(self, *args: Any, **kwargs: Any) -> None:
        self._fault = None
        super().reset(*args, **kwargs)


def map_buffers(segment_file: IO[bytes], layout: BufferLayout) -> Buffers:
    return Buffers.lay_out(layout, np.asarray(_core.Segment(handle_of(segment_file), layout.size)))


def serve(connection: _core.WorkerLine, segment: int) -> None:
    """Answer requests until told to close or until the parent has gone. `segment` is the shared memory's handle."""
    leave_to_parent()
    with adopt(segment) as segment_file:
        group = _ServedGroup(lambda layout: map_buffers(segment_file, layout))
        while (request := connection.receive()) is not None and request != CLOSE:
            if not connection.reply(_answer(group, request)):
                break
        group.close()


def _answer(group: MatchGroup, request: bytes) -> bytes:
    result, failure = b"", None
    try:
        if request == STEP:
            group.step()
            return STEPPED
        result = ToParentPickler().pack(pickle.loads(request)(group)).payload
    except (MatchError, MissingAttributeError) as error:
        failure = _explained(error)
    except Exception:
        failure = UsageError(f"A value could not cross to or from a worker process:\n\n{traceback.format_exc()}")
    return pickle.dumps(Reply(result, failure, "torch" in sys.modules))


def _explained(error: Exception) -> Exception:
    """Tells apart the faults that come of running in a worker."""
    cause = error.__cause__
    if isinstance(error, MatchError) and isinstance(cause, OpeningError):
        return UsageError(
            f"The factory of match {error.match} could not be loaded in a worker process: {cause.__cause__!r}. "
            "A new Python process must be able to import or unpickle all that it refers to. Build such objects inside "
            f"the factory, or pass n_workers=0.\n\n{''.join(traceback.format_exception(cause.__cause__))}"
        )
    if isinstance(error, MatchError) and isinstance(cause, ValueError) and "read-only" in str(cause):
        return MatchError(
            error.match,
            f"{error.cause}\nAn array of 1 MB or more that a factory captures is read-only, because the matches of a "
            "worker share it. To write to one, .copy() it inside the factory.",
        )
    return error
