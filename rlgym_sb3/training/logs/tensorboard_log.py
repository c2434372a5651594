"""Logs to TensorBoard.

torch's own writer keeps its file's path, and its thread ends for good at the first write that fails. So torch makes the
events here, and a `LogFile` stores them.
"""

import io
import os
import threading
import time
from pathlib import Path
from typing import Any

from stable_baselines3.common.logger import TensorBoardOutputFormat
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard import FileWriter, SummaryWriter

from rlgym_sb3.training.logs.log_files import Clip, LogFile, last_try, waiting_for_room
from rlgym_sb3.training.runs.folder import RunFolder
from rlgym_sb3.training.runs.run_config import RunConfig


class TensorBoardLog(TensorBoardOutputFormat):
    """TensorBoard hides what earlier files have after `steps`."""

    def __init__(self, folder: os.PathLike[str], steps: int) -> None:
        self._events = _EventFile(folder)
        if any(Path(folder).glob("events.out.*")):
            self._events.add_event(Event(session_log=SessionLog(status=SessionLog.START)), steps + 1)
        self._events.write()
        self.writer = _Writer(self._events)
        self._is_closed = False

    def write(self, key_values: dict[str, Any], key_excluded: dict[str, tuple[str, ...]], step: int = 0) -> None:
        super().write(key_values, key_excluded, step)
        for key, clip in key_values.items():
            if isinstance(clip, Clip):
                # `add_video` would want every frame in memory, only to make a GIF of them.
                image = {"width": clip.size[0], "height": clip.size[1], "encoded_image_string": clip.file.read_bytes()}
                self._events.add_event(Event(summary=Summary(value=[{"tag": key, "image": image}])), step)
                self._events.flush()

    def close(self) -> None:
        with last_try("TensorBoard's log"):
            self._events.write()
        super().close()


class _EventFile(FileWriter):
    def __init__(self, folder: os.PathLike[str]) -> None:
        self._folder = folder
        self._file: LogFile | None = None
        self._unwritten = bytearray()
        self._lock = threading.Lock()  # A user's thread may log through torch's writer.

    def get_logdir(self) -> str:
        return os.fspath(self._folder)

    def add_event(self, event: Any, step: int | None = None, walltime: float | None = None) -> None:
        event.wall_time = time.time() if walltime is None else walltime
        if step is not None:
            event.step = int(step)
        with self._lock:
            self._unwritten += _as_record(event)

    def write(self) -> None:
        with self._lock:
            if self._file is None or not self._file.is_as_left():
                # TensorBoard reads a folder's files in the order of their names.
                file = LogFile(self._folder, f"events.out.tfevents.{time.time():017.6f}")
                file.append(_as_record(Event(wall_time=time.time(), file_version="brain.Event:2")) + self._unwritten)
                self._file = file
            elif self._unwritten:
                self._file.append(bytes(self._unwritten))
            self._unwritten.clear()

    def flush(self) -> None:
        with waiting_for_room():
            self.write()

    def close(self) -> None:
        """The file is open only during a write."""


class _Writer(SummaryWriter):
    """What a user's callback finds as `writer`, as in SB3."""

    file_writer: Any
    all_writers: Any

    def __init__(self, events: _EventFile) -> None:
        self._events = events
        super().__init__(events.get_logdir())

    def get_logdir(self) -> str:
        return self._events.get_logdir()

    def _get_file_writer(self) -> FileWriter:
        if self.all_writers is None:
            self.file_writer, self.all_writers = self._events, {self.get_logdir(): self._events}
        return self._events


def _as_record(event: Any) -> bytes:
    RecordWriter(stream := io.BytesIO()).write(event.SerializeToString())
    return stream.getvalue()


class TensorBoardFolder:
    """A run's folder within `tensorboard_log`. It has the run's present name, and is made when it is asked for.

    Runs of other log folders, and a study's trials, can have that name too. A later one adds its id.
    """

    def __init__(self, root: Path, run: RunFolder, config: RunConfig) -> None:
        self._root, self._run, self._id = root, run, config.record.tracking_id
        self._chosen: dict[Path, Path] = {}
        self._is_resumed = config.checkpoint is not None

    def __fspath__(self) -> str:
        run = Path(self._run)
        if (usual := self._root / run.parent.name / run.name) not in self._chosen:
            with_id = usual.with_name(f"{run.name}_{self._id}")
            may_be_ours = (self._is_resumed and not self._chosen) or usual.resolve() == run.resolve()
            is_taken = with_id.exists() or (not may_be_ours and any(usual.glob("events.out.*")))
            self._chosen[usual] = with_id if is_taken else usual
        self._chosen[usual].mkdir(parents=True, exist_ok=True)
        return str(self._chosen[usual])
