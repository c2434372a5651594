"""The life of a worker process, and the messages that it understands."""

import faulthandler
import pickle
import signal
import traceback
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from rlgym_sb3 import _core
from rlgym_sb3.batch.buffers import Buffers, Layout
from rlgym_sb3.batch.workers.group import MatchGroup
from rlgym_sb3.batch.workers.handles import adopt, handle_of
from rlgym_sb3.batch.workers.parcel import pack_for_parent
from rlgym_sb3.errors import MatchError, MissingAttributeError, UsageError

Request = Callable[[MatchGroup], Any]

# Any other message is a pickled Request, or the reply (value, exception).
STEP = STEPPED = b""
CLOSE = b"close"

_SECONDS_TO_CLOSE_AS_AN_ORPHAN = 1.0


def map_buffers(segment_file: IO[bytes], layout: Layout) -> Buffers:
    return Buffers.lay_out(layout, np.asarray(_core.Segment(handle_of(segment_file), layout.size)))


def serve(requests: int, replies: int, lifeline: int, segment: int) -> None:
    """Answer requests until told to close or until the parent has gone. The arguments are inherited handles."""
    # A scheduler may signal every process of a job. It is for the parent to save and then close.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    faulthandler.enable()
    with adopt(requests), adopt(replies), adopt(lifeline):
        line = _core.WorkerLine(requests, replies, lifeline, _SECONDS_TO_CLOSE_AS_AN_ORPHAN)
    with adopt(segment) as segment_file:
        group = MatchGroup(lambda layout: map_buffers(segment_file, layout))
        while (request := line.receive()) is not None and request != CLOSE:
            if not line.reply(_answer(group, request)):
                break
        group.close()


def _answer(group: MatchGroup, request: bytes) -> bytes:
    failure: Exception
    try:
        if request == STEP:
            group.step()
            return STEPPED
        return pack_for_parent((pickle.loads(request)(group), None))
    except (MatchError, MissingAttributeError) as error:
        failure = error
    except Exception:
        failure = UsageError(f"A value could not cross to or from a worker process:\n\n{traceback.format_exc()}")
    return pack_for_parent((None, failure))
